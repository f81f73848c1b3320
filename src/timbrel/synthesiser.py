"""`load`, and the object that speaks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from timbrel.audio.signal import Samples
from timbrel.audio.writing import check_output, write_audio
from timbrel.engine.joining import Joiner
from timbrel.engine.loaded import LoadedModel
from timbrel.engine.loading import load_backend
from timbrel.engine.options import Options
from timbrel.engine.plan import Plan
from timbrel.engine.references import References
from timbrel.engine.request import Request, Script
from timbrel.engine.takes import record
from timbrel.errors import TimbrelError, check_threads
from timbrel.models.families.catalogue import read_family
from timbrel.models.folder import find_model
from timbrel.speech import SavedSpeech, Speech, SpeechStream
from timbrel.text.subtitles import check_subtitles, write_subtitles


class Synthesiser:
    """A loaded model. One may serve several threads and streams at once."""

    def __init__(self, models: Sequence[LoadedModel], threads: int | None = None) -> None:
        """`models` are a model alone, or a tuned voice and then its base."""
        self.models, model = models, models[0]
        self.config, self.offer, self.engine = model.config, model.offer, model.engine
        self.sample_rate = model.codec.sample_rate
        self._references = References(model.codec, model.config.codebooks, threads)

    @property
    def voices(self) -> list[str]:
        """The first is the default."""
        return list(self.offer.voices)

    def plan(self, text: Script, **options: Unpack[Options]) -> Plan:
        """The pieces that `say` would make, with their spoken text and expected length.

        A model that invents its voice speaks a little here, to keep it from piece to piece.
        """
        return Request(self.models, self._references, options).plan(text)

    def say(
        self, text: Script, *, subtitles: str | Path | None = None, **options: Unpack[Options]
    ) -> Speech:
        """`text` is a text or script, or a conversation as a list of turns."""
        if subtitles:
            check_subtitles(Path(subtitles))
        (speech,) = self._speak([self.plan(text, **options)])
        if subtitles:
            write_subtitles(Path(subtitles), speech.cues)
        return speech

    def say_many(self, texts: Iterable[Script], **options: Unpack[Options]) -> list[Speech]:
        """Batched. With a seed, each result is what `say` gives for that text."""
        if isinstance(texts, str):
            raise TimbrelError("say_many takes a list of texts. For one text, use say.")
        request, plans = Request(self.models, self._references, options), []
        for number, text in enumerate(texts):
            try:
                plans.append(request.plan(text))
            except TimbrelError as error:
                raise TimbrelError(f"texts[{number}]: {error}") from None
        return list(self._speak(plans))

    def say_to_file(
        self,
        text: Script,
        path: str | Path,
        *,
        subtitles: str | Path | None = None,
        progress: Callable[[int, int], None] | None = None,
        **options: Unpack[Options],
    ) -> SavedSpeech:
        """The audio of `say`, written as it is made. `progress` gets the pieces done and in all."""
        if subtitles:
            check_subtitles(Path(subtitles))
        plan = self.plan(text, **options)
        check_output(Path(path), plan.seconds * self.sample_rate)
        joiner, pieces = Joiner(plan, self.sample_rate), plan.pieces
        takes = record(pieces)

        def chunks() -> Iterator[Samples]:
            for samples in joiner.join(lambda _: [next(takes)]):
                if progress:
                    progress(min(len(joiner.cues), len(pieces)), len(pieces))
                yield samples

        with closing(takes):
            write_audio(Path(path), chunks(), self.sample_rate)
        if subtitles:
            write_subtitles(Path(subtitles), joiner.cues)
        if progress:
            progress(len(pieces), len(pieces))
        return SavedSpeech(joiner.seconds, joiner.finish_reason, tuple(joiner.cues))

    def stream(self, text: Script, **options: Unpack[Options]) -> SpeechStream:
        """The audio of `say`, in chunks that start short and grow. No piece is redone."""
        return SpeechStream(Joiner(self.plan(text, **options), self.sample_rate))

    def _speak(self, plans: list[Plan]) -> Iterator[Speech]:
        takes = record([piece for plan in plans for piece in plan.pieces])
        for plan in plans:
            joiner = Joiner(plan, self.sample_rate)
            samples = np.concatenate(list(joiner.join(lambda _: [next(takes)])))
            yield Speech(samples, self.sample_rate, joiner.finish_reason, tuple(joiner.cues))


def load(
    model: str | Path | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    fast: bool = True,
) -> Synthesiser:
    """Load a model folder, a tuned voice, a hub model, or by default the bundled starter.

    `fast=False` takes the plain path, eager PyTorch in float32, which needs no export.
    """
    check_threads(threads)
    families = [read_family(find_model(model))]
    if families[0].voice:
        families.append(read_family(families[0].base))
    models = [
        LoadedModel(
            family.config, family.prompts(), partial(load_backend, family, device, threads, fast)
        )
        for family in families
    ]
    return Synthesiser(models, threads)
