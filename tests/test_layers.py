import pytest
import torch
from torch import nn

from timbrel.nn.attention import use_plain_attention
from timbrel.nn.config import TransformerConfig
from timbrel.nn.convolution import CausalConv
from timbrel.nn.state import State, allocate, commit, layout_of
from timbrel.nn.transformer import Transformer

KINDS = [
    {},
    {"kv_heads": 2},
    {"distance_bias": True, "kv_heads": 1},
    {"window": 5, "norm": "layer", "mlp": "gelu", "final_norm": False},
]


def transformer(kind):
    torch.manual_seed(0)
    return Transformer(
        TransformerConfig(width=32, layers=2, heads=4, head_width=8, mlp_width=48, **kind)
    )


@torch.no_grad()
def in_chunks(module, x, sizes, capacity):
    module(x, probe := State())
    arrays = allocate(
        layout_of(probe.updates),
        len(x),
        capacity,
        lambda shape, dtype: torch.zeros(shape, dtype=getattr(torch, dtype)),
    )
    outputs = []
    for chunk in x.split(sizes, dim=1):
        outputs.append(module(chunk, state := State(arrays)))
        commit(arrays, state.updates, torch.arange(len(x))[:, None])
    return torch.cat(outputs, dim=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [1, 4, [3, 1, 5, 2, 5, 4]])
def test_transformer_in_chunks_equals_one_pass(kind, sizes):
    model, x = transformer(kind), torch.randn(2, 20, 32)
    capacity = kind.get("window", 24)  # a windowed ring wraps several times
    torch.testing.assert_close(in_chunks(model, x, sizes, capacity), model(x, State()))


@pytest.mark.parametrize("kind", KINDS)
def test_plain_attention_equals_the_kernel(kind):
    model, x = transformer(kind), torch.randn(2, 20, 32)
    fused = model(x, State())
    use_plain_attention(model)
    torch.testing.assert_close(model(x, State()), fused)


@pytest.mark.parametrize(
    ("outputs", "taps", "down", "up"),
    [(8, 3, 1, 1), (2, 3, 1, 1), (8, 1, 1, 1), (8, 2, 3, 1), (4, 2, 1, 3), (1, 2, 1, 2)],
)
def test_convolution_equals_torchs_in_one_pass_and_in_chunks(outputs, taps, down, up):
    torch.manual_seed(0)
    x = torch.randn(2, 12, 6)
    if up > 1:
        reference = nn.ConvTranspose1d(6, outputs, taps * up, up)
        wanted = reference(x.mT)[..., : 12 * up].mT
    else:
        reference = nn.Conv1d(6, outputs, taps * down, down)
        wanted = reference(nn.functional.pad(x.mT, ((taps - 1) * down, 0))).mT
    ours = CausalConv(6, outputs, taps, down=down, up=up)
    ours.load_state_dict(ours.convert(reference.weight, reference.bias))
    torch.testing.assert_close(ours(x, State()), wanted)
    torch.testing.assert_close(in_chunks(ours, x, down, 0), wanted)
