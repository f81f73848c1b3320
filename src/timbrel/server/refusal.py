"""Errors, in OpenAI's shape."""

import logging
import traceback

from pydantic import BaseModel
from starlette.responses import JSONResponse

log = logging.getLogger("timbrel.server")
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class Error(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(BaseModel):
    error: Error


class Refusal(Exception):
    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        self.status = status
        kind = _TYPES.get(status, "invalid_request_error")
        self.error = Error(message=message, type=kind, param=param, code=code)

    def response(self) -> JSONResponse:
        body = ErrorReply(error=self.error).model_dump()
        return JSONResponse(body, self.status, _HEADERS.get(self.status))


def log_fault(request_id: str, error: BaseException) -> None:
    """Where it happened, but not the exception's message, which may quote the request."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s at\n%s", request_id, type(error).__name__, frames.rstrip())
