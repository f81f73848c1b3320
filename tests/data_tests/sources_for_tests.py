"""Small sources, made from the two real clips."""

import csv
import json
from pathlib import Path

import numpy as np
import soundfile

from timbrel.audio.reading import decode
from timbrel.data.clip import Clip, Skip
from timbrel.data.sources.layout import open_source

LJSPEECH = Path(__file__).parent.parent / "data" / "ljspeech"
TEXTS = ["in being comparatively modern.", "has never been surpassed."]
FILES = sorted((LJSPEECH / "wavs").iterdir())
(MODERN, RATE), (SURPASSED, _) = map(decode, FILES)


def write(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_audio(path, samples=MODERN, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def write_records(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def made_up_codes(seed, frames=20, codebooks=16):
    return np.random.default_rng(seed).integers(0, 2048, (frames, codebooks))


def coded_record(text, codes):
    """With its pitch given, `prepare` has no need of the codec."""
    return {"text": text, "codes": codes, "trait_pitch": 0}


def coded_records(count):
    return [
        coded_record(f"This is the clip {number}.", made_up_codes(number).tolist())
        for number in range(count)
    ]


def read(source, **options):
    """The source's clips and its skips."""
    entries = list(open_source(source, **options).entries())
    return [e for e in entries if isinstance(e, Clip)], [e for e in entries if isinstance(e, Skip)]


def read_sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def skipped(dataset):
    return {row["id"]: row["reason"] for row in read_sheet(dataset / "skipped.csv")}
