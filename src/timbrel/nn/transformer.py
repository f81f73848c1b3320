"""The pre-norm transformer that backbones, depth decoders and codecs are built from."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from timbrel.nn.attention import Attention
from timbrel.nn.config import ConvMixer, Mixer, TransformerConfig
from timbrel.nn.convolution import GatedConv
from timbrel.nn.geometry import Geometry, Placement, locate_rows
from timbrel.nn.gradients import RmsNorm, SwiGlu, trains_eagerly
from timbrel.nn.state import CallState, State


def make_norm(config: TransformerConfig) -> nn.Module:
    kind = RmsNorm if config.norm == "rms" else nn.LayerNorm
    return kind(config.width, eps=config.norm_epsilon)


class Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


def _make_branch_end(config: TransformerConfig) -> nn.Module | None:
    if config.branch_end is None:
        return None
    return make_norm(config) if config.branch_end == "norm" else Scale(config.width)


class FeedForward(nn.Module):
    """SwiGLU when gated, otherwise GELU: exact, or in its `tanh` form."""

    def __init__(
        self,
        width: int,
        inner_width: int,
        gated: bool = True,
        bias: bool = False,
        tanh: bool = False,
    ) -> None:
        super().__init__()
        self.approximate = "tanh" if tanh else "none"
        self.gate_proj = nn.Linear(width, inner_width, bias) if gated else None
        self.up_proj = nn.Linear(width, inner_width, bias)
        self.down_proj = nn.Linear(inner_width, width, bias)

    def forward(self, x: Tensor) -> Tensor:
        up = self.up_proj(x)
        if self.gate_proj is None:
            inner = functional.gelu(up, approximate=self.approximate)
        elif trains_eagerly(self):
            inner = SwiGlu.apply(self.gate_proj(x), up)
        else:
            inner = functional.silu(self.gate_proj(x)) * up
        output: Tensor = self.down_proj(inner)
        return output


class Layer(nn.Module):
    def __init__(self, config: TransformerConfig, mixer: Mixer, index: int) -> None:
        super().__init__()
        self.mixer_norm = make_norm(config)
        self.mixer = (
            GatedConv(config.width, mixer.taps, index)
            if isinstance(mixer, ConvMixer)
            else Attention(config, index)
        )
        self.mixer_end = _make_branch_end(config)
        self.mlp_norm = make_norm(config)
        gated, tanh = config.mlp == "swiglu", config.mlp == "gelu_tanh"
        self.mlp = FeedForward(config.width, config.mlp_width, gated, config.bias, tanh)
        self.mlp_end = _make_branch_end(config)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, placement: Placement, state: State | None) -> Tensor:
        mixed = self.mixer(self.mixer_norm(x), placement, state or State())
        x = self._add(x, mixed, self.mixer_end)
        return self._add(x, self.mlp(self.mlp_norm(x)), self.mlp_end)

    def _add(self, x: Tensor, branch: Tensor, end: nn.Module | None) -> Tensor:
        if end is not None:  # under autocast, a branch is narrower than the residual
            branch = end(branch.to(x.dtype))
        output: Tensor = x + self.dropout(branch)
        return output


class Transformer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.recompute_layers = False  # in training, trades a second pass for activation memory
        mixers = config.layer_mixers
        self.kinds = list(dict.fromkeys(mixers))  # layers of one kind share a placement
        self.kind_of_layer = [self.kinds.index(mixer) for mixer in mixers]
        self.layers = nn.ModuleList(
            Layer(config, mixer, index) for index, mixer in enumerate(mixers)
        )
        self.norm = make_norm(config) if config.final_norm else nn.Identity()

    def forward(
        self,
        x: Tensor,
        state: State,
        positions: Tensor | None = None,
        visible: Tensor | None = None,
    ) -> Tensor:
        """Rows [B, T, width] -> hidden states of the same shape. See `locate_rows` for the rest."""
        placements = locate_rows(self.config, self.kinds, x, positions, visible, state)
        recompute = self.recompute_layers and self.training
        return self.run_layers(x, placements, None if recompute else state)

    def run_layers(self, x: Tensor, placements: list[Placement], state: State | None) -> Tensor:
        """Without `state`, each layer is run again in the backward pass."""
        for layer, kind in zip(self.layers, self.kind_of_layer, strict=True):
            if state is None:
                x = checkpoint(layer, x, placements[kind], None, use_reentrant=False)
            else:
                x = layer(x, placements[kind], state)
        hidden: Tensor = self.norm(x)
        return hidden


class Unrolled:
    """A causal transformer that is fed a few rows at a time within one call, as a depth decoder is.

    Each call returns what one pass over all rows so far would give for the new ones. Keys and
    values live in this object alone, and every shape is known beforehand, so it can be exported or
    captured in a CUDA graph.
    """

    def __init__(self, transformer: Transformer, rows: int, device: torch.device) -> None:
        """`rows` is the most that it will be fed in all."""
        self._transformer, self._state, self._fed = transformer, CallState(), 0
        blank = torch.empty(1, rows, 0, device=device)
        self._whole = locate_rows(transformer.config, transformer.kinds, blank, None, None, State())

    def __call__(self, x: Tensor) -> Tensor:
        """The next rows [B, T, width] -> their hidden states."""
        new = slice(self._fed, self._fed + x.shape[1])
        self._fed = new.stop
        placements: list[Placement] = [
            Geometry(whole.cos[:, new], whole.sin[:, new], whole.bias[:, :, new, : new.stop])
            if isinstance(whole, Geometry)
            else None
            for whole in self._whole
        ]
        return self._transformer.run_layers(x, placements, self._state)
