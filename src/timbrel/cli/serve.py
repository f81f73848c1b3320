"""`timbrel serve`."""

from typing import Annotated

from cyclopts import Parameter

from timbrel.extras import require
from timbrel.server.limits import Limits


def serve(
    *,
    model: list[str] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: Annotated[str | None, Parameter(env_var="TIMBREL_API_KEY")] = None,
    max_requests: int = Limits.requests,
    max_characters: int = Limits.characters,
    max_seconds: float = Limits.seconds,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Serve OpenAI's speech API, and a page to try voices.

    Args:
        model: A model folder, tuned voice or hub name, or NAME=MODEL. Repeat it to serve several.
        host: The address to listen on. Any but loopback needs an API key.
        port: 0 takes a free one.
        api_key: What clients must send. The variable keeps it out of the process list.
        max_requests: How many may be speaking or waiting; more get a 429.
        max_characters: In one request's text.
        max_seconds: Of audio in one reply.
        device: cpu, cuda or cuda:N. By default a GPU if there is one.
        threads: CPU threads to speak with.
    """
    limits = Limits(max_requests, max_characters, max_seconds)
    require("python_multipart", "serve", "Serving")  # Starlette would miss it only at an upload.
    running = require("timbrel.server.running", "serve", "Serving")
    running.serve(model or [], host, port, api_key, limits, device, threads)
