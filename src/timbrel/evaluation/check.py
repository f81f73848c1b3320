"""`check`: whether a model speaks intelligibly on this machine."""

from dataclasses import dataclass
from pathlib import Path

import timbrel
from timbrel.errors import TimbrelError
from timbrel.evaluation.recogniser import DEFAULT_RECOGNISER, Recogniser
from timbrel.evaluation.report import Scores
from timbrel.evaluation.sentences import Sentences, built_in_sentences, read_sentences
from timbrel.evaluation.takes import Take, score, transcribe
from timbrel.evaluation.verdict import UNCLEAR_WORD_ERROR_RATE
from timbrel.extras import require
from timbrel.memory import release_memory
from timbrel.models.families.catalogue import read_family
from timbrel.models.folder import find_model
from timbrel.text.languages import canonical_language
from timbrel.threads import use_threads

_SENTENCES = 6
_MOST_FAULTY = 0.25  # of the clips


@dataclass(frozen=True)
class Check:
    model: str
    scores: Scores

    @property
    def word_error_rate(self) -> float:
        assert self.scores.word_error_rate
        return self.scores.word_error_rate.value

    @property
    def works(self) -> bool:
        is_steady = self.scores.faults <= _MOST_FAULTY * len(self.scores.clips)
        return is_steady and self.word_error_rate <= UNCLEAR_WORD_ERROR_RATE

    def summary(self) -> str:
        lines = [
            f"Text:  {clip.text}\nHeard: {clip.heard}" + f" [{clip.fault}]" * bool(clip.fault)
            for clip in self.scores.clips
        ]
        lines.append(
            f"Word error rate {self.word_error_rate:.0%}; {self.scores.describe_faults()}."
        )
        lines.append(
            f"{self.model} works on this machine."
            if self.works
            else f"{self.model} does not work on this machine. If it works on another --device, "
            "this one is at fault; if not, the model is damaged or too little trained."
        )
        return "\n".join(lines)


def check(
    model: str | Path | None = None,
    *,
    voice: str | None = None,
    language: str | None = None,
    sentences: Sentences | None = None,
    seed: int = 0,
    recogniser: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Check:
    """Speak a few sentences and transcribe them."""
    use_threads(threads)
    require("jiwer", "data", "Checking a model")
    (family := read_family(find_model(model, weights=False))).check_says_words()
    known = family.offer.languages
    usual = "en" if "en" in known and sentences is None else known[0]
    language = canonical_language(language) if language else usual
    if sentences is None and language != "en":
        raise TimbrelError(
            f"Only English sentences are built in. Give a few in {language} with --sentences FILE."
        )
    texts = built_in_sentences()[:_SENTENCES] if sentences is None else read_sentences(sentences)
    tts = timbrel.load(model, device=device, threads=threads)
    speeches = tts.say_many(texts, voice=voice, language=language, seed=seed)
    del tts
    release_memory()  # A large model and the recogniser may not fit in memory together.
    takes = list(map(Take.from_speech, texts, speeches))
    listener = Recogniser(recogniser or DEFAULT_RECOGNISER, device)
    transcribe(takes, listener, language)
    return Check(str(model or "starter"), score(takes, listener.normaliser(language)))
