"""The starter, through the Python interface."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from timbrel import TimbrelError
from timbrel.engine import lookahead
from timbrel.engine.plan import Piece
from timbrel.evaluation.recogniser import Recogniser

pytestmark = pytest.mark.download
TEXT = "The weather is nice today."
LONG = "We walked along the river until the sun went down behind the hills. " * 3


def test_the_starter_is_understood_in_both_voices(starter):
    speeches = [starter.say(TEXT, voice=voice, seed=0) for voice in ("linda", "john")]
    clips = [soxr.resample(speech.samples, speech.sample_rate, 16_000) for speech in speeches]
    for heard in Recogniser("openai/whisper-base").transcribe(clips, "en"):
        assert heard.lower().strip(".!") == "the weather is nice today"


@pytest.mark.parametrize("voice", ["linda", "john"])
def test_single_words_stop_by_themselves_within_two_seconds(starter, voice):
    for speech in starter.say_many(
        ["Yes.", "No.", "Seven.", "7", "Why?", "B"], voice=voice, seed=1
    ):
        assert speech.finish_reason == "stop"
        assert 0.2 < speech.seconds < 2
        assert np.abs(speech.samples).max() > 0.05


@pytest.mark.parametrize("text", [TEXT, LONG])
def test_streamed_audio_equals_say(starter, text):
    stream = starter.stream(text, seed=3)
    chunks = [next(stream)]
    assert stream.finish_reason is None
    chunks += stream
    assert len(chunks[0]) == 1920
    assert stream.finish_reason == "stop"
    np.testing.assert_array_equal(np.concatenate(chunks), starter.say(text, seed=3).samples)


def test_a_stream_batches_its_pieces_only_when_it_is_ahead_and_they_stay_the_same(
    starter, monkeypatch
):
    generate, batches = starter.engine.generate, []

    def stream(seconds_a_look):
        clock = SimpleNamespace(monotonic=count(0, seconds_a_look).__next__)
        monkeypatch.setattr(lookahead, "time", clock)
        batches.clear()
        return np.concatenate(list(starter.stream(" ".join([TEXT] * 6), seed=3))).tobytes()

    monkeypatch.setattr(
        starter.engine, "generate", lambda jobs: batches.append(len(jobs)) or generate(jobs)
    )
    behind = stream(100)
    assert batches == [1] * 6
    assert stream(0) == behind
    assert batches[0] == 1 < max(batches)
    monkeypatch.setattr(starter.engine.backend, "batches_exactly", False)
    stream(0)
    assert batches == [1] * 6


def test_audio_does_not_depend_on_batch_neighbours(starter, monkeypatch):
    monkeypatch.setattr(starter.engine.backend, "batch_slots", 3)  # so that slots are reused
    texts = ["No.", LONG, TEXT, "Maybe later.", "Yes."]
    for text, speech in zip(texts, starter.say_many(texts, seed=5), strict=True):
        np.testing.assert_array_equal(speech.samples, starter.say(text, seed=5).samples)


def test_threads_and_abandoned_streams_do_not_disturb_each_other(starter):
    wanted = starter.say(TEXT, seed=2).samples
    next(abandoned := starter.stream(TEXT, seed=9))
    abandoned.close()
    assert list(abandoned) == []
    assert abandoned.finish_reason is None
    with ThreadPoolExecutor(3) as pool:
        for speech in pool.map(lambda _: starter.say(TEXT, seed=2), range(3)):
            np.testing.assert_array_equal(speech.samples, wanted)


def test_seeds_differ_and_no_seed_varies(starter):
    takes = [
        starter.say("Hello there.", seed=seed).samples.tobytes() for seed in (0, 1, None, None)
    ]
    assert len(set(takes)) == 4


def test_reaching_the_budget_is_reported(starter, monkeypatch):
    job = Piece.job
    monkeypatch.setattr(Piece, "job", lambda *args: replace(job(*args), max_frames=5))
    speech, stream = starter.say(TEXT), starter.stream(TEXT)
    assert (speech.finish_reason, len(speech.samples)) == ("length", 5 * 1920)
    assert (sum(map(len, stream)), stream.finish_reason) == (5 * 1920, "length")


def test_a_file_redoes_a_runaway_piece_and_a_stream_reports_it(starter, monkeypatch, tmp_path):
    job = Piece.job

    def first_take_of_the_second_piece_is_cut(piece, take=0):
        cut = (piece.seed[1], take) == (1, 0)
        return replace(job(piece, take), **{"max_frames": 5} if cut else {})

    monkeypatch.setattr(Piece, "job", first_take_of_the_second_piece_is_cut)
    text = f"{TEXT}\n\nMaybe later, then.\n\nYes."
    stream = starter.stream(text, seed=0)
    seconds = sum(map(len, stream)) / stream.sample_rate
    assert [cue.finish_reason for cue in stream.cues] == ["stop", "length", "stop"]
    saved = starter.say_to_file(text, tmp_path / "out.wav", seed=0)
    assert saved.finish_reason == "stop"
    assert saved.seconds > seconds + 0.4


def test_an_eager_stop_cannot_drop_most_of_the_text_and_is_reported(plain_starter, monkeypatch):
    usual = plain_starter.plan("Maybe later, then.").seconds
    monkeypatch.setattr("timbrel.models.heads.depth.STOP_PROBABILITY", -1)
    stream = plain_starter.stream("Maybe later, then.")
    assert 0.55 * usual < sum(map(len, stream)) / stream.sample_rate < usual
    assert stream.finish_reason == "short"


def test_mistakes_are_raised_before_any_audio(starter):
    with pytest.raises(TimbrelError, match="Greek script"):
        starter.stream("Δεν ήξερα")
    with pytest.raises(TimbrelError, match=r"texts\[1\].*empty"):
        starter.say_many(["Fine.", ""])
    assert starter.say_many([]) == []


@pytest.mark.parametrize("extension", ["wav", "FLAC", "mp3", "ogg", "opus"])
def test_every_format_is_written(starter, tmp_path, extension):
    speech = starter.say("Hello.", seed=0)
    speech.save(tmp_path / f"out.{extension}")
    samples, rate = soundfile.read(tmp_path / f"out.{extension}")
    assert (rate, len(samples)) == (24_000, len(speech.samples))
    assert np.corrcoef(samples, speech.samples)[0, 1] > 0.9


def test_only_a_rising_trait_is_scaled_by_its_share(starter):
    prompt = starter.config.prompt
    place = prompt.controls.index(("trait", "pitch"))
    plans = [starter.plan("Hello.", traits={"pitch": value}) for value in (-1, 1)]
    given = [plan.pieces[0].job().rows.controls[place] for plan in plans]
    assert given == [-1, prompt.rising_shares["pitch"]] != [-1, 1]
