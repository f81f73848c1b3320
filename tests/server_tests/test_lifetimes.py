"""Clients that leave or stall, faults, and the end of the process."""

import json
import logging
import re
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from serving import LONG, SHORT, SPEECH, eventually, is_idle, metric, pcm_of, running

pytestmark = pytest.mark.download


def test_a_client_that_leaves_stops_the_work(client):
    left, sent = (
        metric(client, "replies_total", outcome="disconnected"),
        metric(client, "audio_seconds_total"),
    )
    with client.stream("POST", SPEECH, json={"input": LONG, "response_format": "pcm"}) as reply:
        assert next(reply.iter_raw())
    eventually(lambda: is_idle(client))
    assert metric(client, "replies_total", outcome="disconnected") == left + 1
    assert metric(client, "audio_seconds_total") - sent < 30  # of about 200


def test_a_client_that_stops_reading_holds_up_nobody_and_is_dropped(models):
    asked = {"input": "Hi. " + "[pause 60s]" * 20 + "Bye.", "response_format": "pcm"}
    body = json.dumps(asked)
    with running(models, stall_seconds=3) as client, socket.socket() as stalled:
        stalled.connect(("127.0.0.1", client.base_url.port))
        head = f"POST {SPEECH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        stalled.sendall(f"{head}\r\n\r\n{body}".encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert client.post(SPEECH, json={"input": "No."}).status_code == 200
        assert metric(client, "open_requests") == 1
        eventually(lambda: is_idle(client))
        assert metric(client, "replies_total", outcome="stalled") == 1
        assert metric(client, "audio_seconds_total") < 600


def test_a_fault_is_a_500_or_a_broken_transfer_and_logs_no_text(
    client, starter, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "timbrel.server")
    run, spared = starter.engine.backend.run, []

    def failing(program, inputs):
        if program == "decode" and not (spared and spared.pop()):
            raise ValueError(SHORT)
        return run(program, inputs)

    with monkeypatch.context() as patch:
        patch.setattr(starter.engine.backend, "run", failing)
        asked = {"input": SHORT, "response_format": "pcm"}
        assert client.post(SPEECH, json=asked).json()["error"]["type"] == "server_error"
        spared.append(True)
        with pytest.raises(httpx.RemoteProtocolError):
            client.post(SPEECH, json=asked)
    assert client.post(SPEECH, json=asked).status_code == 200
    eventually(lambda: is_idle(client))
    assert "ValueError" in caplog.text
    assert SHORT not in caplog.text


def test_sigterm_finishes_an_open_stream_and_the_log_has_no_text(starter):
    text = "Quokkas walked along the river. Then the sun went down behind the hills. We left."
    wanted = pcm_of(starter, text, seed=0)
    command = [sys.executable, "-m", "timbrel", "serve", "--port", "0", "--device", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127.0.0.1:\d+", server.stderr.readline())[0]
            asked = {"input": text, "seed": 0, "response_format": "pcm"}
            with httpx.stream(
                "POST", f"{address}{SPEECH}?Quokkas", json=asked, timeout=120, trust_env=False
            ) as reply:
                server.send_signal(signal.SIGTERM)
                assert reply.read() == wanted
            assert server.wait(60) == 0
            log = server.stderr.read()
        finally:
            server.kill()
    assert reply.headers["x-request-id"] in log
    assert "Quokkas" not in log


def test_a_short_soak_leaves_nothing_behind(client):
    soak = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/soak.py"))["soak"]
    outcomes = soak(client.address, range(60), clients=6)
    assert outcomes.keys() == {"200", "400", "left"}
    eventually(lambda: is_idle(client))
