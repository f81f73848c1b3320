import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import plan

from timbrel import TimbrelError
from timbrel.engine.request import MAX_CHARACTERS
from timbrel.text.splitting import split_text


def jobs(text, **options):
    return [piece.job() for piece in plan(text, **options).pieces]


def spoken(text, **options):
    return [
        bytes((job.rows.ids[:-1, 0] - 1).tolist()).decode().strip() for job in jobs(text, **options)
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        (" \n… ?!", {}, "empty"),
        (None, {}, "must be a string"),
        ("a" * (MAX_CHARACTERS + 1), {}, "limit is 5,000,000"),
        ("Hello, Привет", {}, "never saw the Cyrillic script"),
        ("δεν 25", {"language": "el"}, "never saw '2'.*in words"),
        ("δεν %", {"language": "el"}, "never saw '%'"),
        ("Hi", {"voice": "carl"}, "no voice 'carl'. It has: anna, ben"),
        ("Hi", {"voice": ""}, "no voice ''"),
        ("Hi", {"voice": "anna:much"}, "needs a number"),
        ("Hi", {"voice": "anna:nan"}, "needs a number"),
        ("Hi", {"voice": "anna:0"}, "above 0"),
        ("Hi", {"voice": "anna,anna"}, "twice"),
        ("Hi", {"language": "de"}, "no language 'de'. It has: en, el"),
        ("Hi", {"emotion": "sad"}, "no emotion 'sad'. It has: angry"),
        ("Hi", {"traits": {"age": 1}}, "no trait 'age'"),
        ("Hi", {"traits": {"pitch": 1e30}}, "needs a number"),
        ("Hi", {"traits": "pace=3"}, "from -2 to 2"),
        (
            "Hi",
            {"instruction": "Whisper."},
            "not trained to take instruction. It offers: voices anna",
        ),
        ("Hi", {"sound_event": "Rain"}, "not trained to take sound-event"),
        ("Hello there", {"duration": 9}, r"cannot be said in 9 s. Ask for 0.5 to 1.4 s"),
        ("Hi", {"duration": float("nan")}, "cannot be said"),
        ("Hi", {"duration": "long"}, "in seconds"),
        ("Hi", {"reference": "nowhere.wav"}, "nowhere.wav cannot be read"),
        ("Hi", {"reference": (np.zeros(9000), 8000)}, "is silent"),
        ("Hi", {"reference": (np.ones(61 * 8000), 8000)}, "to 60 seconds"),
        ("Hi", {"reference": np.ones(9000)}, r"\(samples, sample_rate\)"),
        ("Hi", {"reference": "a.wav", "voice": "ben"}, "not both"),
        ("Hi", {"reference_text": "Hello."}, "for each reference clip"),
        ("Hi.\n\nOne.\n\nПривет", {}, "Line 5: .*Cyrillic"),
        ("[pause 2s]", {}, "no words"),
        ("A\n[pause 2 min]", {}, r"Line 2: \[pause 2 min\].*up to 60s"),
        ("A [pause 61s]", {}, "up to 60s"),
        ("[S3] Hi", {}, "no voice for speaker 3"),
        ("[anna] Hi\n[bem] Ho", {}, r"Line 2: \[bem\].*anna, ben"),
        (["Hi"], {}, "Turn 1: .*use say_many"),
        ([{"role": "system", "text": "Hi"}], {}, "user or assistant"),
        ([{"role": "user", "txt": "Hi"}], {}, "keys role, txt"),
        ([{"role": "user", "text": "Hi"}, {"role": "assistant"}], {}, "Turn 2: It has no words"),
        ("Hi", {"temperature": -1}, "temperature"),
        ("Hi", {"top_p": 0}, "top_p"),
        ("Hi", {"seed": -1}, "seed"),
        ("Hi", {"speed": 2}, "no option 'speed'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes_are_named(text, options, message):
    with pytest.raises(TimbrelError, match=message):
        jobs(text, **options)


def test_text_follows_the_language():
    assert spoken("The CAFÉ has 2 “seats”") == ["the cafe has two seats."]
    assert spoken("«Δεν ήξερα»", language="Greek") == ["δεν ήξερα."]


def test_a_blend_is_the_same_as_text_or_mapping_and_sums_to_one():
    for voice in ("anna:3, ben:1", {"ben": 0.25, "anna": 0.75}):
        np.testing.assert_allclose(jobs("Hi", voice=voice)[0].rows.controls[:2], [0.75, 0.25])


def test_the_length_budget_follows_the_text_and_the_voice():
    short, long, slow = (
        jobs(text, voice=voice)[0].max_frames
        for text, voice in [
            ("No.", "anna"),
            ("No more of that now.", "anna"),
            ("No more of that now.", "ben"),
        ]
    )
    assert short < long < slow


def test_long_text_is_cut_at_sentences_then_clauses():
    text = (
        "Dr. Lee measured 98.6 degrees. It was late in the evening when we came back, "
        "and nobody had left a light on."
    )
    assert spoken(text) == [
        "doctor lee measured ninety eight point six degrees.",
        "it was late in the evening when we came back,",
        "and nobody had left a light on.",
    ]


@given(st.text("ab ,.", max_size=300), st.integers(5, 60))
def test_splitting_keeps_every_letter_and_the_limit(text, limit):
    pieces = split_text(text, limit)
    assert all(len(piece) <= limit for piece in pieces)
    assert list(filter(str.isalpha, "".join(pieces))) == list(filter(str.isalpha, text))
