"""Reading a speech request, as JSON or as a form with files, within the limits."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from pydantic import ValidationError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from timbrel.server.limits import Limits
from timbrel.server.refusal import Refusal
from timbrel.server.schema import MOST_SPEAKERS, SpeechRequest

# Parsing holds every stream up, and takes time by the value. Audio, as base64, has no commas.
SPARE_COMMAS = 20_000


async def read_request(request: Request, limits: Limits) -> SpeechRequest:
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    try:
        async with asyncio.timeout(limits.upload_seconds):
            parts = _bounded(request, limits.body_bytes)
            if is_form:
                asked = SpeechRequest.model_validate(await _read_form(request, parts))
            else:
                asked = _parse_json(b"".join([part async for part in parts]), limits)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {limits.upload_seconds:g} s.") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        param = str(problem["loc"][0])[:80] if problem["loc"] else None
        message = problem["msg"].removeprefix("Value error, ")
        raise Refusal(400, f"{param or 'The body'}: {message}.", param, problem["type"]) from None
    if len(asked.input) > limits.characters:
        raise Refusal(
            400,
            f"The input has {len(asked.input):,} characters; the limit is {limits.characters:,}. "
            "Split it.",
            "input",
            "string_too_long",
        )
    return asked


async def _bounded(request: Request, most: int) -> AsyncGenerator[bytes, None]:
    too_large = Refusal(413, f"The body is over the limit of {most:,} bytes.", code="too_large")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    size = 0
    async for part in request.stream():
        if (size := size + len(part)) > most:
            raise too_large
        yield part


def _parse_json(body: bytes, limits: Limits) -> SpeechRequest:
    if body.count(b",") > limits.characters + SPARE_COMMAS:
        raise Refusal(413, "The body holds far more values than a request has.", code="too_large")
    return SpeechRequest.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"), strict=True)


async def _read_form(request: Request, parts: AsyncGenerator[bytes, None]) -> dict[str, Any]:
    """A field that is repeated becomes a list."""
    parser = MultiPartParser(request.headers, parts, max_files=2 * MOST_SPEAKERS, max_fields=64)
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise Refusal(400, f"The form cannot be read: {error}") from None
    fields: dict[str, list[str | bytes]] = {}
    try:
        for name, value in form.multi_items():
            content = value if isinstance(value, str) else await value.read()
            fields.setdefault(name, []).append(content)
    finally:
        await form.close()
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}
