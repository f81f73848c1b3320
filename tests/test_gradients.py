"""Training's hand-written backward passes, against autograd on the plain formulas."""

import pytest
import torch
from torch import nn

from timbrel.models.adapter import Lora, LoraLinear, add_lora
from timbrel.nn.config import TransformerConfig
from timbrel.nn.low_rank import dropout_mask
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer

SIZES = {"width": 32, "layers": 2, "heads": 4, "kv_heads": 2, "head_width": 8, "mlp_width": 48}


def lora(dropout=0.0):
    return Lora(r=4, lora_alpha=6, lora_dropout=dropout, target_modules=".*_proj")


@torch.no_grad()
def shaken(model):
    for weight in model.parameters():
        weight += torch.randn_like(weight) * 0.1
    return model


def output_and_gradients(model, run, x):
    output = run(x)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [output, *torch.autograd.grad((output * direction).sum(), [x, *trained])]


@pytest.mark.parametrize("adapted", [False, True])
@pytest.mark.parametrize(
    ("weights", "autocast", "tolerance"),
    [(torch.float32, False, 1e-5), (torch.float32, True, 0.05), (torch.bfloat16, True, 0.05)],
)
def test_training_layers_have_the_plain_gradients(adapted, weights, autocast, tolerance):
    torch.manual_seed(0)
    config = TransformerConfig(**SIZES, qk_norm=True, bias=True, norm_epsilon=0.1)
    model = Transformer(config).to(weights)
    if adapted:
        add_lora(model.requires_grad_(False), lora())
    shaken(model)
    x = torch.randn(3, 7, 32).to(weights).requires_grad_()

    def run(x):
        with torch.autocast("cpu", enabled=autocast):
            return model(x, State())

    fast, plain = (output_and_gradients(model.train(mode), run, x) for mode in (True, False))
    assert type(fast[0].grad_fn) is not type(plain[0].grad_fn)
    for got, wanted in zip(fast, plain, strict=True):
        assert (got - wanted).norm() < tolerance * wanted.norm()


def test_an_adapter_with_dropout_has_the_plain_gradients():
    torch.manual_seed(0)
    layer = shaken(LoraLinear(nn.Linear(12, 20).requires_grad_(False), lora(0.25)))
    x = torch.randn(3, 7, 12, requires_grad=True)
    torch.manual_seed(1)
    fast = output_and_gradients(layer, layer, x)
    torch.manual_seed(1)
    layer.dropout.register_forward_hook(lambda _, __, x: x * dropout_mask(x, 0.25) / 0.75)
    torch.testing.assert_close(fast, output_and_gradients(layer.eval(), layer, x))


def test_masks_drop_at_their_rate_apart_from_each_other_and_follow_the_seed():
    def dropped():
        return 1 - dropout_mask(torch.empty(500, 400), 0.05).flatten()

    torch.manual_seed(0)
    first, second = dropped(), dropped()
    assert first.unique().tolist() == [0, 1]
    assert first.mean() == pytest.approx(0.05, rel=0.03)
    for other in (second, first.roll(1), first.roll(400)):
        assert (first * other).mean() == pytest.approx(0.05**2, rel=0.2)
    torch.manual_seed(0)
    assert dropped().equal(first)
