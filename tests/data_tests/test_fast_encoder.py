import copy

import pytest
import torch

from timbrel.audio.reading import read_audio
from timbrel.data.fast_encoder import _EluByTable, rearrange
from timbrel.nn.state import State


@pytest.mark.download
def test_blocks_give_the_plain_encoders_codes_across_chunks(mimi, two_clips):
    samples = torch.from_numpy(read_audio(two_clips / "wavs/LJ001-0002.flac", 24_000))[None]
    fast = copy.deepcopy(mimi, {id(t): t for t in (*mimi.parameters(), mimi.codebooks)})
    rearrange(fast)
    fast.chunk_frames = 10  # so that each chunk ends in a part of a block
    assert fast.encode(samples, 16).equal(mimi.encode(samples, 16))


def test_the_table_gives_torchs_elu():
    x = torch.randn(3, 64, 1000, generator=torch.Generator().manual_seed(0)).bfloat16().mT * 4
    assert _EluByTable()(x, State()).equal(torch.nn.functional.elu(x))
