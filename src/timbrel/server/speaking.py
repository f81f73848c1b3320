"""The speech endpoint's response, which lasts from a request's admission to its last byte."""

import asyncio
import base64
import json
import time
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from timbrel.audio.encoding import MEDIA_TYPES
from timbrel.server.body import read_request
from timbrel.server.reply import Reply
from timbrel.server.schema import SpeechRequest
from timbrel.server.service import Service


class Speaking(Response):
    def __init__(self, service: Service) -> None:
        super().__init__()
        self._service, self._arrived = service, time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, metrics = self._service, self._service.metrics
        with service.admitted():
            asked = await read_request(Request(scope, receive), service.limits)
            model, reply = await service.begin(asked)
            sending = asyncio.create_task(self._send(asked, model, reply, send))
            # After the body, all that can be received is word that the client has gone.
            leaving = asyncio.ensure_future(receive())
            outcome = "error"
            try:
                await asyncio.wait([sending, leaving], return_when=asyncio.FIRST_COMPLETED)
                outcome = sending.result() if sending.done() else "disconnected"
            finally:
                sending.cancel()
                leaving.cancel()
                reply.close()
                metrics.replies.labels(model, outcome).inc()
                metrics.audio.labels(model).inc(reply.taken_seconds)
                metrics.underruns.labels(model).inc(reply.ever_late)
                scope["summary"] = f"{model} {reply.taken_seconds:.1f} s {outcome}"

    async def _send(self, asked: SpeechRequest, model: str, reply: Reply, send: Send) -> str:
        """The status waits for the first audio, so that a failure until then can still be told."""
        service, events = self._service, asked.stream_format == "sse"
        data = await reply.take()
        service.metrics.first_audio.labels(model).observe(time.monotonic() - self._arrived)
        media_type = "text/event-stream" if events else MEDIA_TYPES[asked.response_format]
        headers = [
            (b"content-type", media_type.encode()),
            (b"cache-control", b"no-store"),
            (b"x-accel-buffering", b"no"),  # or nginx would gather the audio before passing it on
        ]
        if asked.instructions and "instruction" not in service.catalogue.model(model).controls:
            headers.append((b"x-timbrel-ignored", b"instructions"))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            body = _event(data, reply) if events else data or b""
            try:
                async with asyncio.timeout(service.limits.stall_seconds):
                    more = data is not None
                    await send({"type": "http.response.body", "body": body, "more_body": more})
            except TimeoutError:
                return "stalled"
            if not more:
                return reply.joiner.finish_reason
            data = await reply.take()


def _event(data: bytes | None, reply: Reply) -> bytes:
    event: dict[str, Any]
    if data is None:
        read, written = reply.prompt_rows, reply.frames
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        reason = reply.joiner.finish_reason
        event = {"type": "speech.audio.done", "usage": usage, "finish_reason": reason}
    else:
        event = {"type": "speech.audio.delta", "audio": base64.b64encode(data).decode()}
    return f"data: {json.dumps(event)}\n\n".encode()
