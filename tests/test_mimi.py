import numpy as np
import pytest
import torch
from test_layers import in_chunks
from transformers import MimiModel

from timbrel.audio.reading import read_audio
from timbrel.nn.state import State

pytestmark = pytest.mark.download
FRAMES = 135  # past the transformers' window of 125 frames, and past one chunk of the encoder


def decibels(signal, other):
    return 10 * np.log10(float((signal**2).sum() / ((signal - other) ** 2).sum()))


@pytest.fixture(scope="module")
def speech(two_clips):
    clips = [read_audio(path, 24_000) for path in sorted((two_clips / "wavs").iterdir())]
    return torch.from_numpy(np.concatenate(clips * 3)[: FRAMES * 1920])[None]


@pytest.fixture(scope="module")
def oracle():
    return MimiModel.from_pretrained("kyutai/mimi").requires_grad_(False)


@pytest.fixture(scope="module")
def codes(mimi, speech):
    return mimi.encode(speech, 32).clone()


@pytest.fixture(scope="module")
def decoded(mimi, codes):
    return mimi.decode(mimi.dequantise(codes), State())


def test_codes_match_transformers(oracle, speech, codes):
    wanted = oracle.encode(speech[None]).audio_codes.mT
    assert codes.shape == wanted.shape == (1, FRAMES, 32)
    assert (codes == wanted).float().mean() > 0.995  # a near-tie may round either way


def test_audio_matches_transformers(oracle, codes, decoded):
    assert decibels(oracle.decode(codes.mT).audio_values[0], decoded) > 90


def test_round_trip_resembles_the_speech(speech, decoded):
    assert decibels(speech, decoded) > 5


def test_any_chunking_decodes_like_one_pass(mimi, codes, decoded):
    sizes = [1, 1, 2, 7, 96, 3, 1, 24]
    chunked = in_chunks(mimi.decode, mimi.dequantise(codes), sizes, mimi.spec.window_rows)
    assert decibels(decoded, chunked) > 90


def test_a_partial_last_frame_is_kept(mimi, speech):
    assert mimi.encode(speech[:, : 1920 * 2 + 1], 4).shape == (1, 3, 4)
