import pytest
import torch

from timbrel.engine.sampling import Sampler, begin_sampling
from timbrel.models.config import Sampling
from timbrel.nn.state import State

CHANCES = torch.tensor([0.15, 0.5, 0.05, 0.3])


def begin(streams, **settings):
    values = torch.tensor([float(value) for _, value in Sampling(**settings)])
    begin_sampling(values.expand(streams, -1), 2, 4, state := State())
    return state.updates


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"temperature": 1, "top_k": 0}, CHANCES),
        ({"temperature": 0.5, "top_k": 0}, CHANCES**2),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1, "top_k": 3}, [0.15, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_p": 0.7}, [0, 0.5, 0, 0.3]),
        ({"temperature": 1, "top_k": 2, "top_p": 0.6}, [0, 1, 0, 0]),
    ],
)
def test_draws_follow_the_settings(settings, weights):
    uniforms = torch.arange(1000)[:, None] / 1000
    sampler = Sampler(uniforms, torch.arange(4.0), State(begin(1000, **settings)))
    shares = sampler(0, CHANCES.log().expand(1000, -1)).bincount(minlength=4) / 1000
    weights = torch.as_tensor(weights)
    torch.testing.assert_close(shares, weights / weights.sum(), atol=0.002, rtol=0)


@pytest.mark.parametrize("logits", [[3.0, 2.9, 2.8, 0.0], [-1.0, -1.1, -1.2, -9.0]])
def test_the_penalty_has_a_window_and_is_per_codebook(logits):
    arrays, drawn = begin(1, temperature=0, repetition_penalty=2, repetition_window=2), []
    for _ in range(5):
        sampler = Sampler(torch.zeros(1, 2), torch.arange(4.0), state := State(arrays))
        codes = torch.stack(
            [sampler(codebook, torch.tensor([logits])) for codebook in (0, 1)], dim=1
        )
        sampler.remember(codes)
        arrays |= state.updates
        drawn += codes.tolist()
    assert drawn == [[0, 0], [1, 1], [2, 2], [0, 0], [1, 1]]
