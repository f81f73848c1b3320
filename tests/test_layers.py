import onnxruntime
import pytest
import torch
from seeded_weights import seeded_like
from torch import nn

from timbrel.nn.attention import use_plain_attention
from timbrel.nn.config import TransformerConfig
from timbrel.nn.convolution import CausalConv
from timbrel.nn.state import State, allocate, commit, layout_of
from timbrel.nn.transformer import Transformer, Unrolled

HYBRID = {
    "layers": 3,
    "mixers": [{"kind": "conv", "taps": 4}, {"rotary_share": 0.5}, {"window": 5}],
    "kv_heads": 2,
    "qk_norm": True,
    "head_gate": True,
    "branch_end": "norm",
}
STRETCH = {"factor": 8, "context": 64, "slow_turns": 0.5, "fast_turns": 4}
GPT2 = {"norm": "layer", "mlp": "gelu_tanh", "bias": True, "rotary_pairs": "neighbours"}
KINDS = [
    {},
    {"kv_heads": 2},
    {"distance_bias": True, "kv_heads": 1},
    {"window": 5, "norm": "layer", "mlp": "gelu", "final_norm": False},
    HYBRID,
    GPT2 | {"branch_end": "scale", "rotary_stretch": STRETCH},
]


def transformer(kind):
    torch.manual_seed(0)
    sizes = {"width": 32, "layers": 2, "heads": 4, "head_width": 8, "mlp_width": 48}
    model = Transformer(TransformerConfig(**sizes | kind))
    model.load_state_dict(seeded_like(model.state_dict()))
    return model


def zeros(shape, dtype):
    return torch.zeros(shape, dtype=getattr(torch, dtype))


@torch.no_grad()
def in_chunks(module, x, sizes, capacity):
    module(x, probe := State())
    arrays = allocate(layout_of(probe.updates), len(x), capacity, zeros)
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


@pytest.mark.parametrize("kind", KINDS)
def test_unrolled_equals_one_pass(kind):
    model, x = transformer(kind), torch.randn(2, 12, 32)
    feed = Unrolled(model, 12, x.device)
    outputs = [feed(rows) for rows in x.split([2, 1, 1, 1, 5, 1, 1], dim=1)]
    torch.testing.assert_close(torch.cat(outputs, dim=1), model(x, State()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("recompute", [False, True])
def test_packed_equals_separate(kind, recompute):
    model, x = transformer(kind), torch.randn(1, 20, 32, requires_grad=True)
    sizes = [2, 9, 1, 8]
    separate = torch.cat([model(part, State()) for part in x.split(sizes, dim=1)], dim=1)
    owner = torch.arange(4).repeat_interleave(torch.tensor(sizes))
    model.recompute_layers = recompute
    packed = model(x, State(), visible=(owner[:, None] == owner).tril()[None])
    torch.testing.assert_close(packed, separate)
    gradients = [torch.autograd.grad(y[..., 0].sum(), x) for y in (packed, separate)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_bfloat16_stays_close(kind):
    model, x = transformer(kind), torch.randn(2, 20, 32)
    wanted = model(x, State())
    with torch.autocast("cpu", torch.bfloat16):
        outputs = [model(x, State())]
    model, x = model.bfloat16(), x.bfloat16()
    outputs += [model(x, State()), in_chunks(model, x, 1, 24), Unrolled(model, 20, x.device)(x)]
    assert {output.dtype for output in outputs[1:]} == {torch.bfloat16}
    assert all((output - wanted).norm() < 0.04 * wanted.norm() for output in outputs)


class Program(nn.Module):
    """A backbone with state, and a depth decoder after it."""

    def __init__(self):
        super().__init__()
        self.backbone, self.depth = transformer(HYBRID), transformer(GPT2 | {"layers": 1})
        use_plain_attention(self)

    def forward(self, inputs):
        hidden = self.backbone(inputs["x"], state := State(inputs), visible=inputs["visible"])
        feed = Unrolled(self.depth, 2, hidden.device)
        return feed(feed(hidden[:, -1:])), *state.updates.values()


@torch.no_grad()
def test_exported_layers_equal_the_plain_ones():
    program = Program().eval()

    def example(streams, rows, capacity):
        program.backbone(torch.randn(streams, 6, 32), first := State())
        arrays = allocate(layout_of(first.updates), streams, capacity, zeros)
        commit(arrays, first.updates, torch.arange(streams)[:, None])
        visible = torch.ones(streams, rows, rows, dtype=torch.bool).tril()
        return arrays | {"x": torch.randn(streams, rows, 32), "visible": visible}

    traced, free = example(2, 3, 16), torch.export.Dim.DYNAMIC
    axes = {name: {0: free, 2: free} if "ring/" in name else {0: free} for name in traced}
    axes |= {"x": {0: free, 1: free}, "visible": {0: free, 1: free, 2: free}}
    exported = torch.onnx.export(
        program, (), kwargs={"inputs": traced}, dynamic_shapes=[axes], opset_version=23
    )
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString())
    for inputs in (example(1, 1, 8), example(3, 7, 32)):
        pairs = zip(session.get_inputs(), inputs.values(), strict=True)
        outputs = session.run(None, {entry.name: value.numpy() for entry, value in pairs})
        torch.testing.assert_close(list(map(torch.tensor, outputs)), list(program(inputs)))


@pytest.mark.parametrize(
    ("outputs", "taps", "down", "up"),
    [
        (8, 3, 1, 1),
        (2, 3, 1, 1),
        (1, 3, 1, 1),
        (8, 1, 1, 1),
        (8, 2, 3, 1),
        (4, 2, 1, 3),
        (1, 2, 1, 2),
    ],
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
