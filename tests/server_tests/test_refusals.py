"""Bad requests, limits and keys."""

import json
import socket

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from serving import LONG, SHORT, SPEECH, eventually, is_idle, metric, running

from timbrel import TimbrelError
from timbrel.server.running import check_address, name_models

pytestmark = pytest.mark.download


def refusal(reply, status):
    assert reply.status_code == status
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}
    return reply.json()["error"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"input": ""}, "input"),
        ({"input": "..."}, "no words"),
        ({"input": "a" * 4097}, "limit is 4,096"),
        ({"input": "Δεν"}, "Greek"),
        ({"input": "\ud800"}, "The body"),
        ({"input": "Hi. " + "[pause 60s]" * 10, "speed": 0.25}, "limit is 1800 s"),
        ({"input": "7777 " * 800, "speed": 4}, "limit is 1800 s"),
        ({"voice": "nobody"}, "It has:"),
        ({"voice": {"linda": -1}}, "needs a number"),
        ({"speed": 4.01}, "speed"),
        ({"speed": float("nan")}, "speed"),
        ({"seed": True}, "seed"),
        ({"top_k": 10**400}, "top_k"),
        ({"temperature": 1e9}, "temperature"),
        ({"response_format": "ogg"}, "'mp3'"),
        ({"colour": "red"}, "colour"),
        ({"model": "cloning", "reference": "AAAA"}, "cannot be read as audio"),
    ],
)
def test_a_bad_field_is_named(client, fields, words):
    reply = client.post(SPEECH, content=json.dumps({"input": SHORT} | fields))
    assert words in refusal(reply, 400)["message"]


@pytest.mark.parametrize("field", ["reference", "continue_from"])
def test_a_request_can_name_no_file_or_address(client, two_clips, field):
    for name in (str(two_clips / "wavs/LJ001-0008.flac"), f"{client.address}/page/icon.svg"):
        fields = {"model": "cloning", "input": SHORT, field: name}
        form = {key: (None, value) for key, value in fields.items()}
        for reply in (client.post(SPEECH, json=fields), client.post(SPEECH, files=form)):
            assert "send the audio itself" in refusal(reply, 400)["message"]
    refusal(client.post(SPEECH, json={"input": SHORT, "model": str(two_clips)}), 404)


def test_broken_bodies_and_wrong_routes_get_the_same_shape(client):
    for body in (b"", b"{", b"[]", b"\xff\xfe", b"[" * 100_000):
        refusal(client.post(SPEECH, content=body), 400)
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
        refusal(client.post(SPEECH, content=b"nonsense", headers={"content-type": kind}), 400)
    refusal(client.post(SPEECH, json={"input": SHORT, "voice": ["a"] * 100_000}), 413)
    refusal(client.get(SPEECH), 405)
    refusal(client.get("/v1/absent"), 404)


def test_limits_on_the_body_and_the_queue(models):
    with running(models, requests=1, body_bytes=5000, upload_seconds=1) as client:
        refusal(client.post(SPEECH, content=b" " * 5001), 413)
        refusal(client.post(SPEECH, content=iter([b" " * 3000] * 2)), 413)
        with client.stream("POST", SPEECH, json={"input": LONG}):
            reply = client.post(SPEECH, json={"input": SHORT})
            assert refusal(reply, 429)["type"] == "rate_limit_error"
            assert reply.headers["retry-after"] == "1"
        eventually(lambda: is_idle(client))
        with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as slow:
            slow.sendall(
                f"POST {SPEECH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n".encode()
            )
            assert slow.recv(12) == b"HTTP/1.1 408"
        assert client.post(SPEECH, json={"input": "No."}).status_code == 200
        assert metric(client, "requests_total", status="429") == 1


def test_a_key_guards_all_but_the_page_and_health(models):
    with running(models, api_key="secret") as client:
        for path in ("/v1/models", "/v1/audio/voices", "/metrics"):
            for wrong in (b"", b"Bearer secre", b"Basic secret", b"Bearer s\xe9cret"):
                refusal(client.get(path, headers={"authorization": wrong}), 401)
            right = {"authorization": "Bearer secret", "host": "speech.example"}
            assert client.get(path, headers=right).status_code == 200
        refusal(client.post(SPEECH, json={"input": SHORT}), 401)
        assert {client.get(path).status_code for path in ("/", "/docs", "/health")} == {200}


def test_with_no_key_other_sites_are_refused(client):
    for headers in (
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"host": "site.example"},
    ):
        refusal(client.post(SPEECH, json={"input": SHORT}, headers=headers), 403)
    for headers in ({"origin": client.address}, {"host": "[::1]:80"}, {"host": "localhost"}):
        assert client.get("/v1/models", headers=headers).status_code == 200


def test_another_address_needs_a_key():
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "localhost.example"):
        with pytest.raises(TimbrelError, match="needs an API key"):
            check_address(host, "")
        check_address(host, "secret")
    for host in ("127.0.0.1", "::1", "localhost"):
        check_address(host, None)


def test_models_are_named_by_their_folders():
    assert name_models([]) == {"starter": "starter"}
    assert name_models(["voices/ann/", "bo=runs/ann"]) == {"ann": "voices/ann/", "bo": "runs/ann"}
    with pytest.raises(TimbrelError, match="NAME=runs/ann"):
        name_models(["voices/ann", "runs/ann"])


def test_schemathesis_finds_no_fault(models):
    checks = [
        schemathesis.checks.not_a_server_error,
        schemathesis.checks.response_schema_conformance,
    ]
    with running(models, seconds=2, characters=40) as client:
        api = schemathesis.openapi.from_url(f"{client.address}/openapi.json")

        @settings(max_examples=50, suppress_health_check=list(HealthCheck))
        @given(
            api.as_strategy()
            | api[SPEECH]["POST"].as_strategy(schemathesis.GenerationMode.NEGATIVE)
        )
        def probe(case):
            case.call_and_validate(checks=checks)

        probe()
        assert metric(client, "requests_total", route=SPEECH) > 10
