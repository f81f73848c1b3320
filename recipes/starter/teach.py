"""Have a Piper voice read a script, into WAV files and a JSON Lines manifest."""

import json
import random
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

TEACHERS = {"linda": "ljspeech", "john": "john"}
TRAILING_SILENCE = 0.14  # seconds
PITCH_RANGE = 1.22  # the frequency ratio that the trait pitch=1 stands for


def load_teacher(speaker: str, threads: int = 1) -> PiperVoice:
    name = TEACHERS[speaker]
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    model, settings = (hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    config = PiperConfig.from_dict(json.loads(Path(settings).read_bytes()))
    return PiperVoice(onnxruntime.InferenceSession(model, options), config)


def read_line(
    teacher: PiperVoice, text: str, pitch: float = 0, stretch: float = 1
) -> tuple[np.ndarray, int]:
    """The audio, with no silence before it, and its sample rate."""
    # Pitch moves by declaring another sample rate; a longer reading cancels the change of pace.
    ratio = PITCH_RANGE**pitch
    style = SynthesisConfig(length_scale=stretch * ratio, noise_scale=0.5, noise_w_scale=0.6)
    audio = np.concatenate([part.audio_float_array for part in teacher.synthesize(text, style)])
    rate = round(teacher.config.sample_rate * ratio)
    audible = np.flatnonzero(np.abs(audio) > 0.01)
    audio = audio[max(0, audible[0] - rate // 100) : audible[-1] + rate // 50]
    return np.pad(audio, (0, round(TRAILING_SILENCE * rate))) * 0.9, rate


def read_aloud(
    speaker: str, lines: Iterable[str], hours: float, varied: bool, folder: Path
) -> None:
    """Write up to `hours` of speech. A second call carries on where the first stopped.

    If `varied`, some lines are read at another pitch or pace.
    """
    folder.mkdir(parents=True, exist_ok=True)
    manifest = folder / "clips.jsonl"
    manifest.touch()
    done = [json.loads(line) for line in manifest.read_text("utf-8").splitlines()]
    seconds = sum(clip["seconds"] for clip in done)
    teacher = load_teacher(speaker)
    for number, text in enumerate(lines):
        if seconds >= hours * 3600:
            return
        if number < len(done):
            continue
        rng = random.Random(f"{speaker} {number}")
        pitch = round(rng.uniform(-1, 1), 2) if varied and rng.random() < 0.15 else 0.0
        stretch = 1.3 ** rng.uniform(-0.8, 1) if varied and rng.random() < 0.35 else 1.0
        audio, rate = read_line(teacher, text, pitch, stretch)
        soundfile.write(folder / f"{number}.wav", audio, rate)
        clip = {"audio": f"{number}.wav", "text": text, "speaker": speaker, "language": "en"}
        with manifest.open("a", encoding="utf-8") as out:
            extras = {"traits": {"pitch": pitch}, "seconds": len(audio) / rate}
            print(json.dumps(clip | extras), file=out)
        seconds += len(audio) / rate
