"""Cutting recordings at pauses, with and without their text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sources_for_tests import (
    MODERN,
    RATE,
    SURPASSED,
    TEXTS,
    read_sheet,
    skipped,
    write,
    write_audio,
)

from timbrel.audio.pauses import SpeechDetector, cut_at_pauses
from timbrel.data.alignment import align
from timbrel.data.dataset import Dataset
from timbrel.data.prepare import prepare

WHISPER = {"recogniser": "openai/whisper-tiny", "max_seconds": 3}
BOTH = np.concatenate([MODERN, np.zeros(RATE // 2, np.float32), SURPASSED])


def divided(transcript, heard, language="en"):
    return [(list(p.pieces), p.text, p.agrees) for p in align(transcript, heard, language)]


def test_text_is_divided_as_written_despite_mishearing():
    heard = ["It was printed in 1455 at mines.", "Dr. Fust paid for it."]
    assert divided('It was printed in 1455, at Mainz. "Doctor Fust paid for it."', heard) == [
        ([0], "It was printed in 1455, at Mainz.", True),
        ([1], '"Doctor Fust paid for it."', True),
    ]


def test_text_without_spaces_is_divided():
    passages = divided("今天天气很好。我们去公园。", ["今天天气很好", "我们去公园"], "zh")
    assert passages == [([0], "今天天气很好。", True), ([1], "我们去公园。", True)]


def test_a_doubtful_cut_is_not_made():
    text = "We walked along the river, so the others stayed at home."
    heard = ["We walked along the river", "the others stayed at home"]
    assert divided(text, heard) == [([0, 1], text, True)]


def test_speech_without_text_and_text_without_speech_are_marked():
    text = "It was a dark night. The rain fell, which nobody ever read aloud, in torrents all day."
    heard = [
        "This is a public recording.",
        "It was a dark night.",
        "The rain fell in torrents all day.",
    ]
    assert [(pieces, agrees) for pieces, _, agrees in divided(text, heard)] == [
        ([0], False),
        ([1], True),
        ([2], False),
    ]


WORDS = st.lists(st.sampled_from(["the", "cat", "sat,", "on", "twenty-one", "7", "-", "elephants"]))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(WORDS.map(" ".join), st.lists(WORDS.map(" ".join), min_size=1))
def test_no_piece_or_word_is_lost_or_repeated(text, heard):
    passages = divided(f"So {text}", heard)
    assert [piece for pieces, _, _ in passages for piece in pieces] == list(range(len(heard)))
    assert " ".join(part for _, part, _ in passages).split() == f"So {text}".split()


def test_pieces_end_at_the_longest_pauses():
    speech = [(1, 4), (4.2, 7), (7.6, 10), (10.1, 12), (15, 16)]
    expected = [(0.8, 7.2), (7.4, 12.2), (14.8, 16.1)]
    assert np.allclose(cut_at_pauses(speech, seconds=16.1, longest=8), expected)


def test_speech_is_found_at_its_time_across_the_detectors_blocks():
    tape = np.concatenate([np.zeros(63 * RATE, np.float32), BOTH])
    seconds = len(tape) / RATE

    def read(span):
        return tape[span[0] * RATE : span[1] * RATE]

    speech = SpeechDetector().find_speech(read, RATE, seconds, longest=15)
    assert np.allclose(speech, [(63, 64.9), (65.4, seconds)], atol=0.2)


@pytest.mark.download
def test_a_long_recording_is_cut_with_its_text(tmp_path):
    write_audio(tmp_path / "book/chapter.mp3", BOTH)
    write(
        tmp_path / "book/chapter.txt", "In being comparatively MODERN;\nhas never been surpassed!"
    )
    info = prepare(tmp_path / "book", tmp_path / "out", emotion="calm:0.5", **WHISPER)
    examples = [Dataset(tmp_path / "out")[number] for number in range(info.clips)]
    assert [e.text for e in examples] == [
        "In being comparatively MODERN;",
        "has never been surpassed!",
    ]
    assert {(e.speaker, e.language, e.emotions["calm"]) for e in examples} == {("book", "en", 0.5)}
    assert all(22 <= len(example.codes) <= 28 for example in examples)


@pytest.mark.download
def test_bare_recordings_are_transcribed_into_a_manifest_to_correct(tmp_path, monkeypatch):
    source, out = tmp_path / "takes", tmp_path / "takes/dataset"
    write_audio(source / "talk.flac", BOTH / 10)
    write(source / "broken.wav")
    prepare(source, out, **WHISPER)
    manifest = out / "cut/metadata.csv"
    rows = read_sheet(manifest)
    assert [row["text"].lower().strip(".") + "." for row in rows[1:]] == TEXTS
    assert skipped(out) == {"broken": "unreadable"}

    monkeypatch.setattr("timbrel.data.cutting.Recogniser", None)  # Nothing is heard twice.
    write(manifest, manifest.read_text("utf-8").replace("surpassed", "bettered"))
    assert prepare(source, out, **WHISPER).clips == 2
    assert "bettered" in Dataset(out)[1].text
