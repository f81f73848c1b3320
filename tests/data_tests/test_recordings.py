"""Decoding recordings, and the checks on their sound."""

import sys

import av
import numpy as np
import pytest
from sources_for_tests import MODERN, RATE, SURPASSED, write, write_audio

from timbrel.audio.reading import UnreadableAudio, duration, read_audio, resample
from timbrel.data.checks import check_sound, check_text_fits
from timbrel.data.clip import BadClip
from timbrel.extras import MissingExtra

NOISE = np.random.default_rng(0).standard_normal(2 * RATE).astype(np.float32) / 10
TIME = np.arange(2 * RATE, dtype=np.float32) / RATE


def write_m4a(path):
    with av.open(str(path), "w", format="mp4") as media:
        track = media.add_stream("aac", rate=RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([MODERN, MODERN]), "fltp", "stereo")
        frame.rate, frame.pts = RATE, 0
        media.mux(track.encode(frame) + track.encode(None))
    return path


def assert_is_the_clip(recording):
    samples = read_audio(recording, RATE)
    assert samples.dtype == np.float32
    assert duration(recording) == pytest.approx(len(MODERN) / RATE, abs=0.1)
    shared = min(len(samples), len(MODERN))
    assert np.corrcoef(samples[:shared], MODERN[:shared])[0, 1] > 0.95


@pytest.mark.parametrize(
    ("name", "rate", "channels", "options"),
    [
        ("a.wav", 8000, 1, {}),
        ("a.flac", 96000, 6, {}),
        ("a.mp3", 44100, 2, {}),
        ("a.ogg", 32000, 2, {}),
        ("a.opus", 48000, 1, {"format": "OGG", "subtype": "OPUS"}),
    ],
)
def test_formats_rates_and_channels(tmp_path, name, rate, channels, options):
    samples = np.tile(resample(MODERN, RATE, rate)[:, None], channels)
    path = write_audio(tmp_path / name, samples, rate, **options)
    assert_is_the_clip(path)
    assert_is_the_clip(path.read_bytes())


def test_m4a_under_any_name_needs_the_extra(tmp_path, monkeypatch):
    path = write_m4a(tmp_path / "really-m4a.wav")
    assert_is_the_clip(path)
    with pytest.raises(UnreadableAudio):
        read_audio(path.read_bytes()[:500], RATE)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtra, match=r'pip install "\.\[data\]"'):
        read_audio(path, RATE)


def test_channels_in_opposite_phase_do_not_cancel(tmp_path):
    assert_is_the_clip(write_audio(tmp_path / "a.wav", np.stack([MODERN, -MODERN], axis=1)))


def test_what_is_not_audio_is_named(tmp_path):
    broken = write_audio(tmp_path / "nan.wav", MODERN * np.nan, subtype="FLOAT")
    for path in (broken, write(tmp_path / "text.wav", "Hello"), tmp_path / "gone.wav"):
        with pytest.raises(UnreadableAudio, match=path.name):
            read_audio(path, RATE)


SOUNDS = {
    "speech": (SURPASSED, None),
    "very quiet speech": (MODERN / 100, None),
    "speech at full scale": (MODERN / np.abs(MODERN).max(), None),
    "speech in noise": (MODERN + NOISE[: len(MODERN)] / 3, None),
    "one word": (MODERN[3000:14000], None),
    "empty": (MODERN[:0], "silent"),
    "offset only": (np.full(RATE, 0.2, np.float32), "silent"),
    "hiss": (NOISE, "noise"),
    "rumble": (np.cumsum(NOISE) / 100, "noise"),
    "tone": (np.sin(2 * np.pi * 440 * TIME) / 2, "noise"),
    "bursts of hiss": (NOISE * np.sin(9 * TIME) ** 2, "noise"),
    "overdriven": (np.clip(MODERN * 6, -1, 1), "clipped"),
    "overdriven, then turned down": (np.clip(MODERN * 6, -1, 1) / 4, "clipped"),
}


def verdict(check, *arguments):
    try:
        check(*arguments, keep=())
    except BadClip as error:
        return error.reason
    return None


@pytest.mark.parametrize("name", SOUNDS)
def test_sound_checks(name):
    samples, reason = SOUNDS[name]
    assert verdict(check_sound, samples, RATE) == reason


@pytest.mark.parametrize(
    ("text", "seconds", "fits"),
    [
        ("No.", 0.25, True),
        ("No.", 3, True),
        ("No.", 9, False),
        ("$1,234,567.89", 7, True),
        ("今天天气很好，我们一起去公园散步吧。", 8, True),
        ("The quick brown fox jumps over the lazy dog. " * 3, 2, False),
    ],
)
def test_text_must_fit_its_duration(text, seconds, fits):
    assert verdict(check_text_fits, text, seconds) == (None if fits else "text-length")
