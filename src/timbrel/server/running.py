"""Starting the server: its address, its models and its process."""

import logging
import math
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from timbrel.errors import TimbrelError
from timbrel.server.app import create_app
from timbrel.server.gate import is_loopback
from timbrel.server.limits import Limits
from timbrel.server.refusal import log
from timbrel.synthesiser import load

KEEP_ALIVE = 75  # seconds; longer than load balancers keep an idle connection by default
SWITCH_INTERVAL = 0.0005  # seconds that a lane may wait for the interpreter while a text is planned


def serve(
    models: Sequence[str],
    host: str,
    port: int,
    api_key: str | None,
    limits: Limits,
    device: str | None,
    threads: int | None,
) -> None:
    """Until SIGTERM or Ctrl-C, and then until the open replies have ended."""
    check_address(host, api_key)
    sources = name_models(models)
    with listen(host, port) as listener:
        loaded = {name: load(at, device=device, threads=threads) for name, at in sources.items()}
        server = build_server(create_app(loaded, api_key, limits), limits)
        logging.basicConfig(format="%(asctime)s %(message)s")
        log.setLevel(logging.INFO)
        shown = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d", ", ".join(loaded), shown, listener.getsockname()[1])
        sys.setswitchinterval(SWITCH_INTERVAL)
        # uvicorn raises the signal again once it has finished.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with suppress(KeyboardInterrupt):
            server.run([listener])


def check_address(host: str, api_key: str | None) -> None:
    if api_key and not (api_key.isascii() and api_key.isprintable() and " " not in api_key):
        raise TimbrelError("The API key must be printable ASCII with no spaces, to fit a header.")
    if not api_key and not is_loopback(host):
        raise TimbrelError(
            f"Other machines could reach {host!r}, so it needs an API key. "
            "Set TIMBREL_API_KEY, or leave out --host."
        )


def name_models(models: Sequence[str]) -> dict[str, str]:
    """Each one's id: the NAME of NAME=MODEL, or else the last part of its path or hub name."""
    named: dict[str, str] = {}
    for given in models or ["starter"]:
        name, _, source = given.partition("=")
        if not (name and source) or Path(given).exists():
            name, source = Path(given).resolve().name, given
        if name in named:
            raise TimbrelError(f"Two models are called {name!r}. Name one: --model NAME={source}")
        named[name] = source
    return named


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise TimbrelError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it, a small chunk waits for the last to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_server(app: FastAPI, limits: Limits) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,  # It prints queries, which could hold a client's text.
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=math.ceil(limits.seconds + limits.stall_seconds),
    )
    return uvicorn.Server(config)
