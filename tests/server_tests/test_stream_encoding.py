import numpy as np
import pytest
from serving import decoded

from timbrel.audio.encoding import StreamEncoder

RATE, PITCH = 24_000, 180
TONE = (0.4 * np.sin(2 * np.pi * PITCH * np.arange(2 * RATE) / RATE)).astype(np.float32)


def encode(encoder, samples=TONE, cuts=(1920, 9600, 9600, 32_640)):
    parts = [encoder.encode(part) for part in np.split(samples, cuts)]
    return b"".join([*parts, encoder.encode(samples[:0], last=True)])


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples, 8 * rate)).argmax() / 8


@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 48_000])
@pytest.mark.parametrize("format", ["mp3", "opus", "aac", "flac", "wav"])
def test_each_format_decodes_to_the_same_tone_at_each_rate(format, rate):
    samples, found = decoded(encode(StreamEncoder(format, RATE, rate)))
    assert found == (48_000 if format == "opus" else rate)
    padding = 2048 / rate if format in ("mp3", "aac") else 0  # which a stream cannot declare
    assert 0 <= len(samples) / found - 2 <= padding
    assert pitch(samples, found) == pytest.approx(PITCH, abs=1)


@pytest.mark.parametrize("format", ["mp3", "opus", "aac", "flac", "wav"])
def test_the_seconds_claimed_can_be_played_from_the_bytes_so_far(format):
    encoder = StreamEncoder(format, RATE, RATE)
    samples, rate = decoded(encoder.encode(TONE[:9600]))
    assert 0.28 < encoder.seconds <= len(samples) / rate


@pytest.mark.parametrize("speed", [0.25, 0.3, 0.5, 0.99, 1.25, 2, 2.01, 4])
def test_speed_changes_the_length_as_it_streams_and_keeps_the_pitch(speed):
    samples, _ = decoded(encode(StreamEncoder("wav", RATE, RATE, speed)))
    assert len(samples) == round(len(TONE) / speed)
    assert pitch(samples, RATE) == pytest.approx(PITCH, abs=3)
    assert np.abs(samples[: round(0.93 * len(samples))][-200:]).max() > 0.2
    encoder = StreamEncoder("pcm", RATE, RATE, speed)
    assert len(encoder.encode(TONE[:RATE])) / 2 > 0.7 * RATE / speed
