"""Have a Piper voice read a script, into WAV files and a JSON Lines manifest."""

import json
import random
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig
from piper.patch_voice_with_alignment import add_alignment_output

from timbrel.data.traits import UNIT_RATIOS

TEACHERS = {"linda": "ljspeech", "john": "john"}
LEAD_IN, TRAILING_SILENCE = 0.05, 0.14  # seconds
AUDIBLE = 0.01  # of the peak
PITCH_RANGE = UNIT_RATIOS["pitch"]  # the frequency ratio that the trait pitch=1 stands for
# Slower and steadier than Piper's own settings, under which the codec loses more consonants.
LENGTH_SCALE, NOISE_SCALE = 1.18, 0.3
Take = tuple[np.ndarray, int, str, float]  # audio, sample rate, speaker and pitch


def load_voice(speaker: str, threads: int = 1) -> PiperVoice:
    name = TEACHERS[speaker]
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    path, settings = (hf_hub_download("rhasspy/piper-voices", stem + end) for end in ("", ".json"))
    add_alignment_output(model := onnx.load(path))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    config = PiperConfig.from_dict(json.loads(Path(settings).read_bytes()))
    return PiperVoice(onnxruntime.InferenceSession(model.SerializeToString(), options), config)


class Teacher:
    def __init__(self, speaker: str, threads: int = 1) -> None:
        self._speaker, self._voice = speaker, load_voice(speaker, threads)
        # Linda's first consonant fades in and loses its burst, unless a pause comes before it.
        self._opening = [",", " "] if speaker == "linda" else []

    def read(self, text: str, pitch: float = 0, stretch: float = 1) -> tuple[np.ndarray, int]:
        """The audio of one line, and its sample rate."""
        # Pitch moves by declaring another sample rate; a longer reading cancels the change of pace.
        voice, ratio = self._voice, PITCH_RANGE**pitch
        style = SynthesisConfig(
            length_scale=LENGTH_SCALE * stretch * ratio,
            noise_scale=NOISE_SCALE,
            noise_w_scale=NOISE_SCALE,
        )
        phonemes = [phoneme for part in voice.phonemize(text) for phoneme in (*part, " ")][:-1]
        ids = voice.phonemes_to_ids(self._opening + phonemes)
        audio, durations = voice.phoneme_ids_to_audio(ids, style, include_alignments=True)
        audio /= np.abs(audio).max()
        rate = round(voice.config.sample_rate * ratio)
        lead_in, opening = round(LEAD_IN * rate), durations[: 2 * len(self._opening) + 1].sum()
        if opening > 2 * lead_in and np.abs(audio[opening - 2 * lead_in :][:lead_in]).max() < 0.02:
            audio = audio[opening - lead_in :]  # a true pause, which may begin with a mumble
        audible = np.flatnonzero(np.abs(audio) > AUDIBLE)
        audio = np.pad(audio, (lead_in, 0))[audible[0] : lead_in + audible[-1] + rate // 50]
        return np.pad(audio, (0, round(TRAILING_SILENCE * rate))) * 0.9, rate

    def take(self, text: str, rng: random.Random, pitch: float = 0, stretch: float = 1) -> Take:
        return *self.read(text, pitch, stretch), self._speaker, pitch

    def varied_take(self, text: str, rng: random.Random) -> Take:
        """Some lines are read at another pitch or pace."""
        pitch = round(rng.uniform(-1.1, 1.1), 2) if rng.random() < 0.18 else 0.0
        stretch = 1.3 ** rng.uniform(-1.2, 1) if rng.random() < 0.35 else 1.0
        return self.take(text, rng, pitch, stretch)


def read_aloud(
    take: Callable[[str, random.Random], Take], lines: Iterable[str], hours: float, folder: Path
) -> None:
    """Write up to `hours` of speech. A second call carries on where the first stopped."""
    folder.mkdir(parents=True, exist_ok=True)
    manifest = folder / "clips.jsonl"
    manifest.touch()
    done = [json.loads(line) for line in manifest.read_text("utf-8").splitlines()]
    seconds = sum(clip["seconds"] for clip in done)
    for number, text in enumerate(lines):
        if seconds >= hours * 3600:
            return
        if number < len(done):
            continue
        audio, rate, speaker, pitch = take(text, random.Random(f"{folder.name} {number}"))
        soundfile.write(folder / f"{number}.wav", audio, rate)
        clip = {"audio": f"{number}.wav", "text": text, "speaker": speaker, "language": "en"}
        with manifest.open("a", encoding="utf-8") as out:
            extras = {"traits": {"pitch": pitch}, "seconds": len(audio) / rate}
            print(json.dumps(clip | extras), file=out)
        seconds += len(audio) / rate
