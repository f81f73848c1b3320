"""The pre-norm transformer that backbones and codecs are built from."""

from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from timbrel.nn.attention import Attention, Geometry, locate_rows
from timbrel.nn.config import TransformerConfig
from timbrel.nn.state import State


def make_norm(config: TransformerConfig) -> nn.Module:
    kind = nn.RMSNorm if config.norm == "rms" else nn.LayerNorm
    return kind(config.width, eps=config.norm_epsilon)


class FeedForward(nn.Module):
    """SwiGLU when gated, otherwise GELU."""

    def __init__(self, width: int, inner_width: int, gated: bool = True) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(width, inner_width, bias=False) if gated else None
        self.up_proj = nn.Linear(width, inner_width, bias=False)
        self.down_proj = nn.Linear(inner_width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        up = self.up_proj(x)
        inner = functional.silu(self.gate_proj(x)) * up if self.gate_proj else functional.gelu(up)
        output: Tensor = self.down_proj(inner)
        return output


class Layer(nn.Module):
    def __init__(self, config: TransformerConfig, index: int) -> None:
        super().__init__()
        self.mixer_norm = make_norm(config)
        self.mixer = Attention(config, index)
        self.mlp_norm = make_norm(config)
        self.mlp = FeedForward(config.width, config.mlp_width, gated=config.mlp == "swiglu")
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, geometry: Geometry, state: State | None) -> Tensor:
        x = x + self.dropout(self.mixer(self.mixer_norm(x), geometry, state or State()))
        output: Tensor = x + self.dropout(self.mlp(self.mlp_norm(x)))
        return output


class Transformer(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.recompute_layers = False  # in training, trades a second pass for activation memory
        self.layers = nn.ModuleList(Layer(config, index) for index in range(config.layers))
        self.norm = make_norm(config) if config.final_norm else nn.Identity()

    def forward(
        self,
        x: Tensor,
        state: State,
        positions: Tensor | None = None,
        visible: Tensor | None = None,
    ) -> Tensor:
        """Rows [B, T, width] -> hidden states of the same shape. See `locate_rows` for the rest."""
        geometry = locate_rows(self.config, x, positions, visible, state)
        for layer in self.layers:
            if self.recompute_layers and self.training:
                x = checkpoint(layer, x, geometry, None, use_reentrant=False)
            else:
                x = layer(x, geometry, state)
        hidden: Tensor = self.norm(x)
        return hidden
