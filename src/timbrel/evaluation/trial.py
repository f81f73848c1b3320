"""Deciding which voices say which sentences, and whose recordings they are compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from timbrel.errors import TimbrelError
from timbrel.evaluation.recordings import RealClip, Recordings
from timbrel.evaluation.sentences import FEWEST_EACH, share_out
from timbrel.evaluation.takes import Take
from timbrel.models.voice import Voice

MOST_VOICES = 10
_MOST_REAL_EACH, _MOST_REAL, _MOST_TEXTS = 30, 60, 40
_FEWEST_BUILT_IN = 10


@dataclass
class Trial:
    """One voice's part of an evaluation, filled in stage by stage."""

    voice: str | None  # None for a model without named voices
    speaker: str
    language: str
    clips: list[RealClip]
    sentences: list[str] = field(default_factory=list)
    sentence_source: str = ""
    reads_real_texts: bool = False
    notes: list[str] = field(default_factory=list)
    after: list[Take] = field(default_factory=list)
    before: list[Take] = field(default_factory=list)
    real: list[Take] = field(default_factory=list)
    codec: list[Take] = field(default_factory=list)


def match_speakers(
    voices: Sequence[str], tuned: Voice | None, chosen: str | None, recordings: Recordings
) -> tuple[dict[str | None, str], list[str]]:
    """Each voice to evaluate with its speaker in the recordings, and notes on those left out."""
    taught, speakers = tuned.speakers if tuned else {}, list(recordings.languages)
    names = [chosen] if chosen else list(taught or voices)
    pairs: dict[str | None, str] = {
        name: speaker
        for name in names
        for speaker in (name, taught.get(name, name))
        if speaker in recordings.languages
    }
    if not pairs and len(speakers) == 1 and (chosen or len(taught) <= 1):
        pairs = {names[0] if names else None: speakers[0]}
    if not pairs:
        wanted = [taught.get(name, name) for name in names]
        raise TimbrelError(
            f"{recordings.name} has no speaker named {_some(wanted)}; it has {_some(speakers)}. "
            "Give the recordings of one speaker, and name the voice to compare with --voice."
        )
    kept = dict(list(pairs.items())[:MOST_VOICES])
    left_out = [name for name in names if name not in kept and (name in taught or name in pairs)]
    note = (
        f"Not evaluated: {_some(left_out)}. One run takes up to {MOST_VOICES} voices whose "
        "speakers are in the recordings; choose another with --voice."
    )
    return kept, [note] if left_out else []


def plan_trials(
    pairs: Mapping[str | None, str],
    recordings: Recordings,
    languages: Sequence[str],
    sentences: list[str] | None,
    is_tuned: bool,
) -> list[Trial]:
    """`languages` are those that may be spoken, the default first."""
    clips = recordings.choose(pairs.values(), min(_MOST_REAL_EACH, _MOST_REAL // len(pairs)))
    trials = []
    for number, (voice, speaker) in enumerate(pairs.items()):
        spoken = (name for name, _ in recordings.languages[speaker].most_common())
        language = next((name for name in spoken if name in languages), languages[0])
        trial = Trial(voice, speaker, language, clips[speaker])
        if sentences:
            trial.sentences = share_out(sentences, number, len(pairs))
            trial.sentence_source = "those given"
        elif language == "en" and len(recordings.unseen) >= _FEWEST_BUILT_IN:
            trial.sentences = share_out(recordings.unseen, number, len(pairs))
            trial.sentence_source = "built-in Harvard sentences"
        else:
            _take_real_texts(trial, max(FEWEST_EACH, _MOST_TEXTS // len(pairs)))
        _note_doubts(trial, is_tuned)
        trials.append(trial)
    return trials


def _take_real_texts(trial: Trial, most: int) -> None:
    clips = [c for c in trial.clips if c.text and c.language in ("", "und", trial.language)]
    held_out = [clip for clip in clips if clip.is_held_out]
    trial.sentences = list(dict.fromkeys(clip.text for clip in held_out or clips))[:most]
    trial.sentence_source = "held-out texts" if held_out else "the recordings' texts"
    trial.reads_real_texts = True
    if not trial.sentences:
        raise TimbrelError(
            f"The recordings of {trial.speaker} have no short texts in the language "
            f"{trial.language}. Give some with --sentences FILE, or give a prepared dataset."
        )
    if not held_out:
        trial.notes.append(
            "The sentences are the recordings' own. If the model was trained on them, the error "
            "rates flatter it: give new ones with --sentences."
        )


def _note_doubts(trial: Trial, is_tuned: bool) -> None:
    total = len(trial.clips)
    if decoded := sum(clip.sound is None for clip in trial.clips):
        trial.notes.append(
            f"{decoded} of the {total} real clips are decoded from the dataset's codes. They have "
            "passed through the codec already, so similarities are higher than to the recordings."
        )
    if is_tuned and (others := sum(not clip.is_held_out for clip in trial.clips)):
        trial.notes.append(
            f"{others} of the {total} real clips are not among those held out, so the voice may "
            "have been trained on them."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if names[8:] else "")
