"""OpenAI's own client, and what Timbrel adds to its contract."""

import asyncio
import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from serving import SHORT, SPEECH, decoded, eventually, is_idle, pcm_of

from timbrel.server.catalogue import Catalogue
from timbrel.server.schema import SpeechRequest
from timbrel.synthesiser import Synthesiser

pytestmark = pytest.mark.download
STOCK = {"model": "tts-1", "voice": "alloy", "input": SHORT, "extra_body": {"seed": 1}}


@pytest.fixture(scope="module")
def official(client):
    return openai.OpenAI(base_url=f"{client.address}/v1", api_key="none", max_retries=0)


@pytest.fixture(scope="module")
def wanted(models):
    return pcm_of(models["plain"], SHORT, seed=1)


@pytest.mark.parametrize("format", ["mp3", "opus", "aac", "flac", "wav", "pcm"])
def test_both_official_clients_get_every_format(official, wanted, format):
    async def streamed():
        async with (
            openai.AsyncOpenAI(base_url=official.base_url, api_key="none") as other,
            other.audio.speech.with_streaming_response.create(
                **STOCK, response_format=format
            ) as reply,
        ):
            return await reply.read()

    later = asyncio.run(streamed())
    for data in (official.audio.speech.create(**STOCK, response_format=format).content, later):
        if format == "pcm":
            assert data == wanted
            continue
        samples, rate = decoded(data)
        assert rate == (48_000 if format == "opus" else 24_000)
        padding = 0.086 if format in ("mp3", "aac") else 1e-9
        assert -1e-9 <= len(samples) / rate - len(wanted) / 48_000 <= padding
        level = np.frombuffer(wanted, "<i2").std() / 32768
        assert samples.std() == pytest.approx(level, rel=0.2)
    if format == "wav":
        assert (data[4:8], data[40:]) == (b"\xff" * 4, b"\xff" * 4 + wanted)


def test_events_carry_the_same_audio_and_then_the_usage(official, client, wanted):
    eventually(lambda: is_idle(client))
    reply = official.audio.speech.create(**STOCK, response_format="pcm", stream_format="sse")
    assert reply.response.headers["content-type"] == "text/event-stream"
    *deltas, done = (json.loads(e.removeprefix("data: ")) for e in reply.text.split("\n\n")[:-1])
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    parts = [base64.b64decode(delta["audio"]) for delta in deltas]
    assert (len(parts[0]), b"".join(parts)) == (2 * 1920, wanted)
    assert (done["type"], done["usage"]["output_tokens"]) == (
        "speech.audio.done",
        len(wanted) / 3840,
    )


@pytest.mark.parametrize("speed", [0.25, 4])
def test_speed_sets_the_length(official, wanted, speed):
    data = official.audio.speech.create(**STOCK, response_format="pcm", speed=speed).content
    assert len(data) == len(wanted) / speed


def test_a_script_with_long_pauses_is_joined_as_in_python(client, models):
    text = "[pause 5s] Yes. [pause 30s] [S2] No. [pause 3s]"
    reply = client.post(SPEECH, json={"input": text, "seed": 0, "response_format": "pcm"})
    assert reply.content == pcm_of(models["plain"], text, seed=0)


def test_32_mixed_requests_each_get_their_own_text_in_their_own_voice(client, models):
    words = ["Red.", "Go on.", "Seven.", "Why?", "No. [pause 0.1s] Yes.", "Stop.", "Later."]

    def case(number):
        tts = list(models.values())[number % 4 == 3]
        first, second = tts.voices[:2]
        return (
            tts,
            words[number % len(words)],
            {
                "voice": (first, second, f"{first}:1,{second}:{number}")[number % 3],
                "seed": number,
                "temperature": 0.2 + number / 100,
                "top_k": 5 + number,
            },
        )

    def ask(number):
        _, text, options = case(number)
        format = ("pcm", "wav")[number % 2]
        reply = client.post(SPEECH, json={"input": text, "response_format": format} | options)
        return reply.content[44 * (format == "wav") :]

    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(ask, range(32)))
    assert len(set(replies)) == 32
    for number, reply in enumerate(replies):
        tts, text, options = case(number)
        assert reply == pcm_of(tts, text, **options)


def test_stock_names_stand_for_ours(official, client, models):
    first, second = models["plain"].voices[:2]
    assert [model.id for model in official.models.list()] == ["plain", "cloning"]
    assert official.models.retrieve("gpt-4o-mini-tts").id == "plain"
    aliases = {v["id"]: v["aliases"] for v in client.get("/v1/audio/voices").json()["data"]}
    assert "alloy" in aliases[first] and "onyx" in aliases[second]
    for voice in ("onyx", {"id": second}):
        reply = official.audio.speech.create(**STOCK | {"voice": voice}, response_format="pcm")
        assert reply.content == pcm_of(models["plain"], SHORT, voice=second, seed=1)


def test_stock_names_never_reach_past_a_tuned_voice_to_its_base(models):
    tuned = Synthesiser([*models["cloning"].models, *models["plain"].models])
    tuned.offer = type(tuned.offer)(
        **vars(tuned.offer) | {"voices": ["mine", *models["plain"].voices]}
    )
    asked = SpeechRequest(input="Hi.", voice="onyx")
    assert Catalogue({"tuned": tuned}, 99).interpret(asked)[2]["voice"] == ["mine"]


def test_instructions_are_passed_on_where_they_are_taken_and_else_ignored(official, models, wanted):
    reply = official.audio.speech.create(**STOCK, response_format="pcm", instructions="Shout.")
    assert (reply.content, reply.response.headers["x-timbrel-ignored"]) == (wanted, "instructions")
    able = Synthesiser(models["plain"].models)
    able.offer = type(able.offer)(**vars(able.offer) | {"controls": ["instruction"]})
    asked = SpeechRequest(input="Hi.", instructions="Shout.")
    assert Catalogue({"able": able}, 99).interpret(asked)[2]["instruction"] == "Shout."


def test_a_reference_is_uploaded_as_a_file_or_as_base64(official, client, models, two_clips):
    clip = (two_clips / "wavs/LJ001-0008.flac").read_bytes()
    wanted = pcm_of(models["cloning"], SHORT, reference=clip, seed=1)
    form = {
        "model": "cloning",
        "input": SHORT,
        "seed": "1",
        "response_format": "pcm",
        "sample_rate": "24000",
    }
    assert client.post(SPEECH, data=form, files={"reference": clip}).content == wanted
    extra = {"seed": 1, "reference": base64.b64encode(clip).decode()}
    asked = STOCK | {"model": "cloning", "extra_body": extra, "response_format": "pcm"}
    assert official.audio.speech.create(**asked).content == wanted
    with pytest.raises(openai.BadRequestError, match="not trained to take reference"):
        official.audio.speech.create(**asked | {"model": "plain"})


def test_errors_become_the_clients_own_exceptions(official):
    with pytest.raises(openai.NotFoundError, match="plain, cloning") as caught:
        official.audio.speech.create(**STOCK | {"model": "absent"})
    assert (caught.value.param, caught.value.code) == ("model", "model_not_found")
    assert caught.value.request_id.startswith("req_")


@pytest.mark.parametrize("format", ["mp3", "opus"])
def test_a_lossy_reply_opens_with_the_sound_of_its_first_frame_alone(client, format):
    eventually(lambda: is_idle(client))
    asked = {"input": SHORT, "seed": 1, "response_format": format, "stream_format": "sse"}
    first = json.loads(client.post(SPEECH, json=asked).text.split("\n")[0].removeprefix("data: "))
    samples, rate = decoded(base64.b64decode(first["audio"]))
    assert 0.07 < len(samples) / rate < 0.17
    assert abs(samples).max() > 0.01


def test_a_long_reply_is_made_in_batches_and_equals_the_stream(client, models, monkeypatch):
    eventually(lambda: is_idle(client))
    tts, text, widths = models["plain"], " ".join([SHORT, "Perhaps tomorrow, then."] * 5), []
    run = tts.engine.backend.run

    def watched(program, inputs):
        widths.append(len(inputs.get("uniforms", ())))
        return run(program, inputs)

    wanted = pcm_of(tts, text, seed=1)
    monkeypatch.setattr(tts.engine.backend, "run", watched)
    asked = {"input": text, "seed": 1, "response_format": "pcm"}
    assert client.post(SPEECH, json=asked).content == wanted
    assert max(widths) > 1
