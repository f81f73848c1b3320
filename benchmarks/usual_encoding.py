"""The peer of `prepare`: librosa and transformers' Mimi in a loop, as most recipes have it.

    python benchmarks/usual_encoding.py FOLDER MODEL REVISION CODEBOOKS DTYPE DEVICE THREADS

It imports nothing of Timbrel's, so that it can be timed as a process. It checks and stores nothing.
"""

import sys
from pathlib import Path

import librosa
import torch
from transformers import MimiModel


def encode(folder: str, model: str, revision: str, codebooks: str, dtype: str, device: str) -> None:
    options = {"revision": revision, "dtype": dtype, "local_files_only": True}
    mimi = MimiModel.from_pretrained(model, **options).to(device)
    for file in sorted(Path(folder).glob("wavs/*.wav")):
        samples = torch.from_numpy(librosa.load(file, sr=mimi.config.sampling_rate)[0])
        with torch.inference_mode():
            batch = samples[None, None].to(device, mimi.dtype)
            mimi.encode(batch, num_quantizers=int(codebooks)).audio_codes.cpu()


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[-1]))
    encode(*sys.argv[1:-1])
