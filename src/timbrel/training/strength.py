"""Turning an adapter down where, at full strength, it would cost a small model its clarity.

Such a model takes on a speaker's slurring along with the voice, and no held-out loss shows it.
Likeness falls slowly as the adapter is scaled down, and clarity comes back quickly.
"""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import timbrel
from timbrel.audio.reading import resample
from timbrel.evaluation.recogniser import DEFAULT_RECOGNISER, SAMPLE_RATE, Recogniser
from timbrel.memory import release_memory
from timbrel.models.adapter import set_alpha
from timbrel.models.voice import ADAPTER_FILE, find_base, read_voice
from timbrel.storage import Settings, read_settings, write_settings

STRENGTH_FILE = "strength.json"
STRENGTHS = (1.0, 0.8, 0.6)
TOLERANCE = 0.05  # nats a word beyond the base's surprise, which is about two points of word errors


def trial_sentences() -> list[str]:
    """Harvard sentences (IEEE, 1969; public domain), none of which a report or benchmark uses."""
    return Path(__file__).with_name("trial_sentences.txt").read_text("utf-8").splitlines()


class Finding(Settings):
    """Kept in the voice's folder, so that running `tune` again does not search again."""

    format: Literal["timbrel-strength/1"] = "timbrel-strength/1"
    adapter: str  # its digest
    recogniser: str
    strength: float


def choose_strength(
    folder: Path, alpha: float, judge: str | None, device: str | None, threads: int | None
) -> None:
    """Store the greatest strength that is about as clear as the base, or else the clearest."""
    path, judge = folder / STRENGTH_FILE, judge or DEFAULT_RECOGNISER
    adapter = hashlib.sha256((folder / ADAPTER_FILE).read_bytes()).hexdigest()
    found = read_settings(Finding, path) if path.is_file() else None
    if not found or (found.adapter, found.recogniser) != (adapter, judge):
        strength = _listen(folder, alpha, judge, device, threads)
        write_settings(found := Finding(adapter=adapter, recogniser=judge, strength=strength), path)
    set_alpha(folder, alpha * found.strength)
    if found.strength < 1:
        print(
            f"At full strength the voice was less clear than its base, so the adapter is set to "
            f"{found.strength}. For more likeness, run this again with --strength 1.",
            file=sys.stderr,
        )


def _listen(
    folder: Path, alpha: float, judge: str, device: str | None, threads: int | None
) -> float:
    print("Listening for the strength that keeps the voice clear.", file=sys.stderr)
    texts, recogniser = trial_sentences(), Recogniser(judge, device)

    def surprise(model: Path, voices: Sequence[str | None]) -> float:
        release_memory()
        tts = timbrel.load(model, device=device, threads=threads, fast=False)  # with no export
        shares = {voice: texts[at :: len(voices)] for at, voice in enumerate(voices)}
        clips = [
            resample(speech.samples, speech.sample_rate, SAMPLE_RATE)
            for voice, own in shares.items()
            for speech in tts.say_many(own, voice=voice, language="en", seed=0)
        ]
        return recogniser.surprise(clips, [text for own in shares.values() for text in own])

    tuned = read_voice(folder)
    assert tuned
    allowed = surprise(find_base(folder, tuned), [None]) + TOLERANCE
    found: dict[float, float] = {}
    for strength in STRENGTHS:
        set_alpha(folder, alpha * strength)
        found[strength] = surprise(folder, list(tuned.speakers))
        if found[strength] <= allowed:
            break
    return min(found, key=found.__getitem__)
