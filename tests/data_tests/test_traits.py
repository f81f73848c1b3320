"""The pitch tracker, and the traits that `prepare` measures."""

import json
import math

import numpy as np
import pytest
import torch
from sources_for_tests import (
    MODERN,
    RATE,
    TEXTS,
    coded_record,
    coded_records,
    made_up_codes,
    write_audio,
    write_records,
)

from timbrel.audio.pitch import FRAME_SECONDS, median_pitch, track_pitch
from timbrel.data.dataset import INFO_FILE, Dataset
from timbrel.data.prepare import prepare


def voice(hertz, rate, levels):
    """Harmonics of the given levels, on a pitch that is given for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / rate
    return sum(0.1 * level * np.sin(n * phase) for n, level in enumerate(levels, 1)).astype("f4")


def traits(folder, name):
    dataset = Dataset(folder)
    return [dataset[number].traits[name] for number in range(len(dataset))]


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
@pytest.mark.parametrize("levels", [(1, 0.5, 0.3), (0.5, 1, 0.3, 0.4), (0, 1, 1, 1)])
def test_the_tracker_finds_the_fundamental_even_if_it_is_weak_or_missing(rate, levels):
    for hertz in (62, 110, 233, 440):
        assert median_pitch(voice(np.full(rate, hertz), rate, levels), rate) == pytest.approx(
            hertz, rel=0.015
        )


def test_the_tracker_follows_a_glide_and_leaves_pauses_out():
    glide = np.geomspace(120, 240, RATE)
    samples = np.pad(voice(glide, RATE, (1, 0.6, 0.4)), (0, RATE))
    pitch, step = track_pitch(samples, RATE), round(FRAME_SECONDS * RATE)
    assert pitch[2:48] == pytest.approx(glide[::step][2:48], rel=0.01)
    assert np.isnan(pitch[53:]).all()


def test_a_creaky_stretch_does_not_drop_an_octave():
    samples = voice(np.full(2 * RATE, 200), RATE, (1, 0.5))
    samples[RATE : RATE + RATE // 4] += voice(np.full(RATE // 4, 100), RATE, (0.4,))
    assert np.nanmin(track_pitch(samples, RATE)) > 190


def test_what_has_no_voice_has_no_pitch():
    noise = np.random.default_rng(0).normal(0, 0.1, RATE).astype("f4")
    for samples in (noise, 0 * noise, noise[:20], noise[:0], 0 * noise + 0.3):
        assert math.isnan(median_pitch(samples, RATE))


def test_pace_is_relative_to_the_speaker_and_the_strongest_emotion(tmp_path):
    takes = [
        *((frames, "ann", "") for frames in (16, 20, 25)),
        *((frames, "bo", "") for frames in (10, 40, 40)),
        (32, "ann", "sad"),
        (40, "ann", "angry:0.2,sad:0.6"),
        (50, "ann", "sad"),
    ]
    records = [
        coded_record("It is 20." if number else "It is twenty.", codes.tolist())
        | {"speaker": speaker, "emotion": emotion}
        for number, (frames, speaker, emotion) in enumerate(takes)
        for codes in [made_up_codes(number, frames)]
    ]
    source = write_records(tmp_path / "clips.jsonl", records)
    info = prepare(source, tmp_path / "out", codec="mimi", language="en")
    assert (info.traits, info.measured_traits) == (["pace", "pitch"], ["pace"])
    assert traits(tmp_path / "out", "pace") == [1, 0, -1, 2.5, 0, 0, 1, 0, -1]


def test_a_given_trait_is_left_as_given(tmp_path):
    records = coded_records(12)
    records[0]["trait_pace"] = 7
    source = write_records(tmp_path / "clips.jsonl", records)
    assert prepare(source, tmp_path / "out", codec="mimi").measured_traits == []
    assert traits(tmp_path / "out", "pace") == [7] + [0] * 11


def test_a_dataset_from_before_measured_traits_opens_and_is_kept(tmp_path):
    source, out = write_records(tmp_path / "clips.jsonl", coded_records(2)), tmp_path / "out"
    stored = prepare(source, out, codec="mimi").model_dump(exclude={"measured_traits"})
    (out / INFO_FILE).write_text(json.dumps(stored))
    assert prepare(source, out, codec="mimi").measured_traits == []


@pytest.mark.download
def test_pitch_is_measured_in_audio_and_in_codes_on_any_number_of_threads(tmp_path, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    records = [
        {"audio": str(write_audio(tmp_path / f"{shift}.wav", MODERN, rate)), "text": TEXTS[0]}
        for shift in (-1, 0, 1)
        for rate in [round(RATE * 2 ** (shift / 3))]
    ]
    source = write_records(tmp_path / "clips.jsonl", records)
    one, two = (
        prepare(source, tmp_path / str(count), keep="duplicate", device="cpu", threads=count)
        for count in (1, 2)
    )
    assert (one, one.measured_traits, torch.get_num_threads()) == (two, ["pace", "pitch"], 2)
    assert traits(tmp_path / "1", "pitch") == pytest.approx([-1, 0, 1], abs=0.15)

    dataset = Dataset(tmp_path / "1")
    coded = [{"text": TEXTS[0], "codes": dataset[number].codes.tolist()} for number in range(3)]
    prepare(write_records(source, coded), tmp_path / "coded", codec="mimi")
    assert traits(tmp_path / "coded", "pitch") == pytest.approx([-1, 0, 1], abs=0.4)
