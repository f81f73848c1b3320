"""`load`, and the object that speaks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

import numpy as np

from timbrel.codecs.catalogue import find_codec
from timbrel.engine.backend import Backend
from timbrel.engine.engine import Chunk, Engine, Job
from timbrel.engine.loading import load_backend
from timbrel.engine.request import Options, Request
from timbrel.errors import TimbrelError, check_threads
from timbrel.models.config import ModelConfig
from timbrel.models.folder import find_model, read_config, read_lexicon
from timbrel.models.prompt import PromptFormat
from timbrel.speech import Speech, SpeechStream


class Synthesiser:
    """A loaded model. One may serve several threads and streams at once."""

    def __init__(self, config: ModelConfig, prompts: PromptFormat, backend: Backend) -> None:
        self.config, self.prompts = config, prompts
        self.engine = Engine(config, backend)
        self.sample_rate = find_codec(config.codec).sample_rate

    @property
    def voices(self) -> list[str]:
        """The first is the default."""
        return list(self.config.prompt.voices)

    def say(self, text: str, **options: Unpack[Options]) -> Speech:
        return self._speak([self._request(options).jobs(text)])[0]

    def say_many(self, texts: Iterable[str], **options: Unpack[Options]) -> list[Speech]:
        """Batched. With a seed, each result is what `say` gives for that text."""
        if isinstance(texts, str):
            raise TimbrelError("say_many takes a list of texts. For one text, use say.")
        request, pieces = self._request(options), []
        for number, text in enumerate(texts):
            try:
                pieces.append(request.jobs(text))
            except TimbrelError as error:
                raise TimbrelError(f"texts[{number}]: {error}") from None
        return self._speak(pieces)

    def stream(self, text: str, **options: Unpack[Options]) -> SpeechStream:
        """The audio of `say`, in chunks that start short and grow."""
        jobs = self._request(options).jobs(text)
        return SpeechStream(self.engine.generate(jobs, max_streams=1), self.sample_rate)

    def _request(self, options: Options) -> Request:
        return Request(self.prompts, self.config.sampling, options)

    def _speak(self, texts: list[list[Job]]) -> list[Speech]:
        jobs = [job for pieces in texts for job in pieces]
        made: dict[int, list[Chunk]] = {index: [] for index in range(len(jobs))}
        for chunk in self.engine.generate(jobs):
            made[chunk.job].append(chunk)
        speeches, first = [], 0
        for pieces in texts:
            chunks = [
                chunk for index in range(first, first + len(pieces)) for chunk in made.pop(index)
            ]
            cut_off = any(chunk.finish_reason == "length" for chunk in chunks)
            samples = np.concatenate([chunk.samples for chunk in chunks])
            speeches.append(Speech(samples, self.sample_rate, "length" if cut_off else "stop"))
            first += len(pieces)
        return speeches


def load(
    model: str | Path | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    fast: bool = True,
) -> Synthesiser:
    """Load a model folder, a hub model, or by default the bundled starter.

    `fast=False` takes the plain path, eager PyTorch in float32, which needs no export.
    """
    check_threads(threads)
    folder = find_model(model)
    config = read_config(folder)
    prompts = PromptFormat(config, read_lexicon(folder, config))
    return Synthesiser(config, prompts, load_backend(folder, config, device, threads, fast))
