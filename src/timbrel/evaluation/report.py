"""What an evaluation found. `report.json` is a `Report`."""

from typing import Literal

from timbrel.evaluation.error_rates import ErrorRates, Errors
from timbrel.evaluation.intervals import Estimate
from timbrel.storage import Settings

Fault = Literal["runaway", "cut-off", "silent"]
Curve = list[tuple[int, float]]  # step, loss
Curves = dict[str, dict[str, Curve]]  # by loss, then by "training" or "validation"


class ClipScore(Settings):
    text: str
    seconds: float
    recording: str | None = None  # the id of a real clip
    heard: str | None = None
    errors: Errors | None = None
    similarity: float | None = None
    pitch_hz: float | None = None
    fault: Fault | None = None


class Scores(Settings):
    """Of one group of clips. What was not measured is None."""

    error_rates: ErrorRates | None
    similarity: Estimate | None
    words_per_minute: Estimate | None
    pitch_hz: Estimate | None  # the mean of the clips' medians
    runaway: int
    cut_off: int
    silent: int
    clips: list[ClipScore]

    @property
    def word_error_rate(self) -> Estimate | None:
        return self.error_rates.word if self.error_rates else None

    @property
    def faults(self) -> int:
        return self.runaway + self.cut_off + self.silent

    def describe_faults(self) -> str:
        counts = f"{self.runaway} runaway, {self.cut_off} cut off and {self.silent} silent"
        return f"{counts} of {len(self.clips)}"


class Verdict(Settings):
    ok: bool
    finding: str
    likely_causes: list[str]

    def text(self) -> str:
        lead = ["Likely why:"] if self.likely_causes else []
        return " ".join([self.finding, *lead, *self.likely_causes])


class Comparison(Settings):
    after: Scores  # the model that was evaluated
    before: Scores | None  # the base of a tuned voice, on the same sentences
    real: Scores
    codec: Scores  # the real clips after a round trip: the ceiling
    word_error_change: Estimate | None  # after less before, sentence by sentence
    similarity_change: Estimate | None


class VoiceReport(Comparison):
    voice: str
    speaker: str
    language: str
    normaliser: str
    sentences: str  # where they came from
    notes: list[str]
    verdict: Verdict


class Report(Settings):
    format: Literal["timbrel-report/1"] = "timbrel-report/1"
    model: str
    base: str | None  # of a tuned voice
    recordings: str
    recogniser: str
    speaker_encoder: str
    codec: str
    codebooks: int
    seed: int
    notes: list[str]
    voices: list[VoiceReport]
    best_step: int | None
    curves: Curves

    @property
    def ok(self) -> bool:
        return all(voice.verdict.ok for voice in self.voices)

    def summary(self) -> str:
        """A few plain lines, ending with the verdict."""
        lines = [*self.notes, *(line for voice in self.voices for line in _describe(voice))]
        for voice in self.voices:
            whose = f" on {voice.voice}" if len(self.voices) > 1 else ""
            lines.append(f"Verdict{whose}: {voice.verdict.text()}")
        return "\n".join(lines)


def _describe(voice: VoiceReport) -> list[str]:
    def line(title: str, measure: str, form: str) -> list[str]:
        if not (own := getattr(voice.after, measure)):
            return []
        others = {"before": voice.before, "real": voice.real}
        others |= {"codec's ceiling": voice.codec} if measure == "similarity" else {}
        found = {name: getattr(scores, measure, None) for name, scores in others.items()}
        beside = "".join(f"; {name} {e.value:{form}}" for name, e in found.items() if e)
        return [f"  {title}: {own.text(form)}{beside}"]

    return [
        f"{voice.voice}, against the recordings of {voice.speaker} (95% intervals in brackets):",
        *line("Word error rate", "word_error_rate", ".1%"),
        *line("Similarity", "similarity", ".2f"),
        *line("Words a minute", "words_per_minute", ".0f"),
        f"  Faults: {voice.after.describe_faults()}",
        *(f"  {note}" for note in voice.notes),
    ]
