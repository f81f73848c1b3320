"""Recordings of any amount for the benchmarks, and running a job on them as a process."""

import sys
from itertools import count, islice
from pathlib import Path

import numpy as np
import soundfile
from processes import run_process

from timbrel.audio.reading import read_audio, resample
from timbrel.audio.signal import normalise_loudness
from timbrel.data.clip import Clip
from timbrel.data.sources.layout import open_source

TWO_CLIPS = Path(__file__).parent.parent / "tests" / "data" / "ljspeech"
RATE = 22_050  # LJ Speech's, so that every clip must be resampled
MOST_ORIGINALS, LONGEST_ORIGINAL = 200, 15  # clips, seconds


def write_recordings(
    source: Path, folder: Path, *, clips: int = 0, seconds: float = 0, seed: int = 0
) -> float:
    """At least so many clips and seconds, in LJ Speech's layout. Returns the seconds.

    Each joins clips of `source` up to a random length, and has its own speed and noise.
    """
    entries = open_source(source).entries()
    usable = (e for e in entries if isinstance(e, Clip) and e.audio and e.text)
    read = ((read_audio(e.audio, RATE), e.text) for e in islice(usable, MOST_ORIGINALS))
    originals = [pair for pair in read if len(pair[0]) <= LONGEST_ORIGINAL * RATE]
    if not originals:
        sys.exit(f"{source} has no transcribed clips of up to {LONGEST_ORIGINAL} s.")
    rng, written = np.random.default_rng(seed), 0.0
    (folder / "wavs").mkdir(parents=True)
    with (folder / "metadata.csv").open("w", encoding="utf-8") as manifest:
        for number in count():
            if number >= clips and written >= seconds:
                break
            parts, length = [], rng.uniform(1, 9) * RATE
            while sum(len(samples) for samples, _ in parts) < length:
                parts.append(originals[rng.integers(len(originals))])
            sounds, texts = zip(*parts, strict=True)
            sound = resample(np.concatenate(sounds), RATE, round(RATE * rng.uniform(0.95, 1.05)))
            sound = normalise_loudness(sound) + 1e-4 * rng.standard_normal(len(sound), np.float32)
            soundfile.write(folder / "wavs" / f"{number:06}.wav", sound, RATE)
            print(f"{number:06}|{' '.join(texts).replace('|', ' ')}", file=manifest)
            written += len(sound) / RATE
    return written


def run_python(*arguments: object) -> tuple[float, float]:
    return run_process([sys.executable, *arguments])
