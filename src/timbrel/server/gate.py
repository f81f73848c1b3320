"""What every request passes through: who may ask, an id, errors in one shape, and a log line."""

import hmac
import ipaddress
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from timbrel.server.metrics import Metrics
from timbrel.server.refusal import Refusal, log, log_fault

KEYED = ("/v1/", "/metrics")
UNLOGGED = ("/health", "/metrics")
CONTENT_POLICY = b"default-src 'self'; media-src 'self' blob:; frame-ancestors 'none'"


def is_loopback(host: str) -> bool:
    """By its spelling alone: what a name resolves to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Gate:
    def __init__(self, app: ASGIApp, api_key: str | None, metrics: Metrics) -> None:
        self._app, self._api_key, self._metrics = app, api_key, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request_id, arrived, status = f"req_{secrets.token_hex(12)}", time.monotonic(), 0

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                    (b"content-security-policy", CONTENT_POLICY),
                ]
            await send(message)

        try:
            if scope["path"].startswith(KEYED):
                self._check_caller(Headers(scope=scope))
            await self._app(scope, receive, stamped)
        except Refusal as refusal:
            await refusal.response()(scope, receive, stamped)
        except Exception as error:
            log_fault(request_id, error)
            # A reply that has begun is left unfinished, which clients see as a broken transfer.
            if not status:
                fault = Refusal(500, f"The server failed. Its log has more under {request_id}.")
                await fault.response()(scope, receive, stamped)
        # The route's pattern, as a path or a query could hold a client's text.
        route = getattr(scope.get("route"), "path", "other")
        status = status or 499  # nginx's number for a client that left first
        self._metrics.requests.labels(route, status).inc()
        if route not in UNLOGGED:
            taken = 1000 * (time.monotonic() - arrived)
            log.info(
                "%s %s %d %.0f ms %s", request_id, route, status, taken, scope.get("summary", "")
            )
        return None

    def _check_caller(self, headers: Headers) -> None:
        if self._api_key:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(key.strip().encode("latin-1"), self._api_key.encode())
            if not (right and scheme.lower() == "bearer"):
                message = "Send this server's key as `Authorization: Bearer KEY`."
                raise Refusal(401, message, code="invalid_api_key")
            return
        # Any web page can make a browser call a loopback address, or point its own name at one.
        host = headers.get("host", "localhost")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_loopback(name) or headers.get("origin", host).split("://")[-1] != host:
            message = (
                "With no API key, this server answers only to localhost and to its own page. "
                "Start it with TIMBREL_API_KEY set."
            )
            raise Refusal(403, message, code="key_needed")
