"""From a speech request to a reply under way: admission, planning and the shared scheduler."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from timbrel.audio.encoding import StreamEncoder
from timbrel.engine.joining import Joiner
from timbrel.engine.scheduler import Scheduler
from timbrel.errors import TimbrelError
from timbrel.server.catalogue import Catalogue
from timbrel.server.limits import Limits
from timbrel.server.metrics import Metrics
from timbrel.server.refusal import Refusal
from timbrel.server.reply import Reply
from timbrel.server.schema import SpeechRequest
from timbrel.synthesiser import Synthesiser

USUAL_ROWS = 256  # A batch begins with room for most sentences, so that it seldom has to grow.


class Service:
    def __init__(self, models: Mapping[str, Synthesiser], limits: Limits) -> None:
        """Every model's weights load now, so that no request waits for them."""
        self.limits, self.metrics = limits, Metrics()
        self.catalogue = Catalogue(models, limits.characters)
        self.open_requests = 0
        engines = {model: model.engine for tts in models.values() for model in tts.models}
        self._batches = {
            model: engine.batch(min(engine.backend.batch_slots, limits.requests), USUAL_ROWS)
            for model, engine in engines.items()
        }
        lanes = min(engine.backend.lanes for engine in engines.values())
        self._scheduler = Scheduler(lanes, threads=lanes)
        # A clip takes seconds to encode, and text must not queue behind it.
        self._text_planner = ThreadPoolExecutor(1, "timbrel-text")
        self._clip_planner = ThreadPoolExecutor(1, "timbrel-clips")
        self.metrics.open_requests.set_function(lambda: self.open_requests)
        self.metrics.streams.set_function(self._scheduler.__len__)

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self.open_requests >= self.limits.requests:
            message = f"All {self.limits.requests} places are taken. Try again shortly."
            raise Refusal(429, message, code="queue_full")
        self.open_requests += 1
        try:
            yield
        finally:
            self.open_requests -= 1

    async def begin(self, asked: SpeechRequest) -> tuple[str, Reply]:
        """The model's id, and a reply that the caller must close."""
        name, tts, options = self.catalogue.interpret(asked)
        has_clip = asked.reference is not None or asked.continue_from is not None
        try:
            plan = await asyncio.get_running_loop().run_in_executor(
                self._clip_planner if has_clip else self._text_planner,
                partial(tts.plan, asked.input, **options),
            )
        except TimbrelError as error:
            raise Refusal(400, str(error), code="invalid_value") from None
        # Speech costs as much to make however fast it is played.
        speech = sum(piece.seconds for piece in plan.pieces)
        if (seconds := max(speech, plan.seconds / asked.speed)) > self.limits.seconds:
            raise Refusal(
                400,
                f"This needs about {seconds:.0f} s of audio; the limit is "
                f"{self.limits.seconds:g} s. Split the text.",
                "input",
                "audio_too_long",
            )
        new_encoder = partial(
            StreamEncoder, asked.response_format, tts.sample_rate, asked.sample_rate, asked.speed
        )
        joiner = Joiner(plan, tts.sample_rate)
        return name, Reply(joiner, new_encoder, asked.speed, self._scheduler, self._batches)

    async def warm_up(self) -> None:
        """Say a little with each model, so that the first client meets no cold start."""
        for model in self.catalogue.models():
            try:
                _, reply = await self.begin(SpeechRequest(input="Hello there.", model=model.id))
            except Refusal:  # It reads another script, and warms up on its first request.
                continue
            await reply.take()
            reply.close()

    def close(self) -> None:
        self._scheduler.close()
        for planner in (self._text_planner, self._clip_planner):
            planner.shutdown(wait=False, cancel_futures=True)
