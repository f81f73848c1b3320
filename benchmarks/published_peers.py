"""The reference code of CSM and MOSS-TTS-Nano, on the folders that `random_models` writes.

Each has a model, from a job's prompt and sampling to codes [frames, K], and a codec, from those to
audio. Both are built for a dtype.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import torch
import transformers

from timbrel.engine.stream import Job
from timbrel.nn.loading import read_checkpoint

Model = Callable[[Job], torch.Tensor]
Codec = Callable[[torch.Tensor], torch.Tensor]


class Csm:
    name = "transformers"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _load(self, dtype: torch.dtype) -> torch.nn.Module:
        return transformers.CsmForConditionalGeneration.from_pretrained(self._folder, dtype=dtype)

    def model(self, dtype: torch.dtype) -> Model:
        model = self._load(dtype)

        def generate(job: Job) -> torch.Tensor:
            rules = {"do_sample": True} | job.sampling.model_dump(include={"temperature", "top_k"})
            rules |= {f"depth_decoder_{name}": value for name, value in rules.items()}
            ids = torch.from_numpy(job.rows.ids[None, :, 0])
            return model.generate(ids, max_new_tokens=job.max_frames, **rules)[0]

        return generate

    def codec(self, dtype: torch.dtype) -> Codec:
        mimi = self._load(dtype).codec_model
        return lambda codes: mimi.decode(codes.T[None]).audio_values


class Nano:
    """`code` holds the Python files and config.json of the model's and the codec's repositories."""

    name = "OpenMOSS"
    MODEL, CODEC = "MOSS-TTS-Nano", "MOSS-Audio-Tokenizer-Nano"

    def __init__(self, folder: Path, code: Path) -> None:
        self._folder, self._code = folder, code

    def _import(self, repository: str, module: str) -> ModuleType:
        """Their files import each other as a package, and torchaudio only to read clips."""
        package = repository.replace("-", "_")
        names = [package] if "torchaudio" in sys.modules else [package, "torchaudio"]
        for name in names:
            sys.modules[name] = stub = ModuleType(name)
            stub.__spec__, stub.__path__ = ModuleSpec(name, None), [str(self._code / repository)]
        try:
            return importlib.import_module(f"{package}.{module}")
        finally:
            for name in names[1:]:
                del sys.modules[name]

    def network(self) -> torch.nn.Module:
        theirs = self._import(self.MODEL, "modeling_moss_tts_nano")
        config = theirs.MossTTSNanoConfig.from_pretrained(self._code / self.MODEL)
        config.attn_implementation = config.local_transformer_attn_implementation = "sdpa"
        network = theirs.MossTTSNanoForCausalLM(config).eval()
        network.load_state_dict(read_checkpoint(self._folder, pickled=True))
        return network

    def model(self, dtype: torch.dtype) -> Model:
        model = self.network().to(dtype)

        def generate(job: Job) -> torch.Tensor:
            ids = torch.from_numpy(job.rows.ids[None])
            ids = ids.masked_fill(ids < 0, model.config.audio_pad_token_id)
            rules = job.sampling.model_dump(exclude={"repetition_window"})
            return model.generate(
                ids,
                max_new_frames=job.max_frames,
                do_sample=job.sampling.temperature > 0,
                **{f"audio_{name}": value for name, value in rules.items()},
            ).audio_token_ids[0]

        return generate

    def codec(self, dtype: torch.dtype) -> Codec:
        theirs = self._import(self.CODEC, "modeling_moss_audio_tokenizer")
        config = theirs.MossAudioTokenizerConfig.from_pretrained(self._code / self.CODEC)
        codec = theirs.MossAudioTokenizerModel(config).eval()
        codec.load_state_dict(read_checkpoint(self._folder / "audio_tokenizer"))

        def decode(codes: torch.Tensor) -> torch.Tensor:
            with torch.autocast("cpu", enabled=dtype == torch.bfloat16):  # as theirs does on CUDA
                return codec.batch_decode([codes.T.contiguous()]).audio

        return decode
