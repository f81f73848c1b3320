"""Scripts, conversations and long texts, planned and joined without a model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import plan

from timbrel import Turn
from timbrel.engine.engine import Chunk
from timbrel.engine.joining import Joiner
from timbrel.engine.plan import Piece, Recording
from timbrel.text.subtitles import Cue, write_subtitles

RATE = 24_000


def outline(text, **options):
    return [
        (*part.delivery.voices, part.text) if isinstance(part, Piece) else part.seconds
        for part in plan(text, **options).parts
    ]


def hum(piece):
    """A take that ends far from zero, a little before its time."""
    samples = np.full(int(0.9 * piece.frames) * 1920, 0.5, np.float32)
    yield Chunk(0, samples[:1920], None, None)
    yield Chunk(0, samples[1920:], None, "stop")


def test_marks_choose_the_voice_and_replace_the_usual_gap():
    assert outline("[S1] Hi. [s2] Ho. [pause 1.5s] Well.\r\n\r\nNo. [ANNA] Yes [sic].") == [
        ("anna", "hi."),
        0.45,
        ("ben", "ho."),
        1.5,
        ("ben", "well."),
        0.45,
        ("ben", "no."),
        0.45,
        ("anna", "yes, sic."),
    ]


def test_the_chosen_voice_is_the_first_speaker():
    assert outline("Hi. [S2] Ho.", voice="ben")[::2] == [("ben", "hi."), ("anna", "ho.")]
    assert outline("[S2] Ho.", voice=["ben", "ben"]) == [("ben", "ho.")]


@pytest.mark.parametrize(
    "mark", ["pause 0.5s", "Pause 500 ms", "pause: 0,5", "pause", "pause .5 seconds"]
)
def test_a_pause_is_read_as_people_write_it(mark):
    assert outline(f"[{mark}] Hi [{mark}]") == [0.5, ("anna", "hi"), 0.5]


def test_a_conversation_is_objects_or_dicts():
    turns = [Turn("user", "Hi."), {"role": "assistant", "content": "Ho.", "emotion": "angry"}]
    first, _, second = plan(turns).parts
    assert (first.delivery.voices, first.delivery.emotions) == ({"anna": 1}, {})
    assert (second.delivery.voices, second.delivery.emotions) == ({"ben": 1}, {"angry": 1})


def test_a_recorded_turn_is_played_and_takes_no_voice_from_the_cast():
    turns = [Turn("user", "Hi.", (np.sin(np.arange(8000)), 8000)), Turn("assistant", "Ho.")]
    recording, _, reply = plan(turns, voice="ben").parts
    assert isinstance(recording, Recording)
    assert (len(recording.samples), reply.delivery.voices) == (RATE, {"ben": 1})


def test_pace_divides_the_expected_length():
    slow, usual, quick = (plan("Hello there.", traits={"pace": p}).seconds for p in (-1, 0, 1))
    assert (slow / usual, usual / quick) == pytest.approx((1.25, 1.25))


@pytest.mark.parametrize("seconds", [3, 4.5])
def test_a_duration_counts_pauses_and_is_met_by_late_and_early_takes(seconds):
    joiner = Joiner(plan("Hello there. [pause 1s] And good day to you.", duration=seconds), RATE)
    assert sum(map(len, joiner.join(hum))) == pytest.approx(seconds * RATE, abs=2)


def test_joins_have_no_clicks_and_cues_say_when_each_piece_sounds():
    joiner = Joiner(plan("Hello there. [pause 1s] It costs $2. [pause 0] Good day."), RATE)
    samples = np.concatenate(list(joiner.join(hum)))
    assert np.abs(np.diff(samples)).max() < 0.01
    assert [cue.text for cue in joiner.cues] == ["Hello there.", "It costs $2.", "Good day."]
    first, second, _ = joiner.cues
    assert second.start - first.end == pytest.approx(1)
    assert not samples[round(first.end * RATE) + 100 : round(second.start * RATE)].any()


WORDS = [
    "Dr.",
    "Lee",
    "98.6",
    "went",
    "home",
    "and,",
    "so.",
    "Why?",
    "\n",
    "\n\n",
    "[pause]",
    "a" * 70,
]


@given(st.lists(st.sampled_from(WORDS), max_size=60))
def test_no_written_word_is_lost_or_moved(words):
    pieces = plan(" ".join(["So", *words])).pieces
    written = [word for word in ["So", *words] if word.strip() not in ("", "[pause]")]
    assert " ".join(piece.caption for piece in pieces).split() == written
    spoken = "".join(piece.text for piece in pieces)
    assert spoken.count("ninety") == words.count("98.6")
    assert spoken.count("home") == words.count("home")
    assert max(len(piece.text) for piece in pieces) <= 60


def test_subtitles_are_numbered_wrapped_and_hold_no_markup(tmp_path):
    long = "This sentence is far too long for one screen, so that it is shown in two even parts."
    write_subtitles(
        tmp_path / "a.srt", [Cue(0, 1.5, "<b>Hi</b> -->", "stop"), Cue(3600, 3610, long, "stop")]
    )
    first, *others = (tmp_path / "a.srt").read_text("utf-8").strip().split("\n\n")
    assert first == "1\n00:00:00,000 --> 00:00:01,500\n‹b›Hi‹/b› --›"
    blocks = [block.splitlines() for block in others]
    assert [block[0] for block in blocks] == ["2", "3"]
    assert (blocks[0][1][:12], blocks[1][1][-12:]) == ("01:00:00,000", "01:00:10,000")
    assert " ".join(line for block in blocks for line in block[2:]) == long
    assert all(len(line) <= 42 for block in blocks for line in block)
