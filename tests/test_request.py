import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import small_config

from timbrel import TimbrelError
from timbrel.engine.request import MAX_CHARACTERS, Request
from timbrel.models.prompt import PromptFormat
from timbrel.text.splitting import split_text

CONFIG = small_config()


def jobs(text, **options):
    return Request(PromptFormat(CONFIG, None), CONFIG.sampling, options).jobs(text)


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
        ("a" * (MAX_CHARACTERS + 1), {}, "limit is 100,000"),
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
