"""The settings that tell one transformer from another."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from timbrel.storage import Settings


class RotaryStretch(Settings):
    """Llama 3's scaling: slow rotations are slowed further, and fast ones are left alone."""

    factor: PositiveFloat
    context: PositiveInt  # rows, over which turns are counted
    slow_turns: PositiveFloat  # a pair that turns less often is slowed by the whole factor
    fast_turns: PositiveFloat  # a pair that turns more often is left alone

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.fast_turns <= self.slow_turns:
            raise ValueError("fast_turns must be greater than slow_turns")
        return self


class AttentionMixer(Settings):
    kind: Literal["attention"] = "attention"
    window: PositiveInt | None = None
    rotary_base: PositiveFloat = 10_000.0
    # The fastest pairs turn just as they would at a share of 1, and the others stand still.
    rotary_share: float = Field(1.0, ge=0, le=1)


class ConvMixer(Settings):
    """A short gated convolution in place of attention."""

    kind: Literal["conv"] = "conv"
    taps: int = Field(ge=2)


Mixer = AttentionMixer | ConvMixer


class TransformerConfig(Settings):
    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    mlp_width: PositiveInt
    kv_heads: PositiveInt | None = None  # fewer than `heads` for grouped-query attention
    head_width: PositiveInt = 64
    mlp: Literal["swiglu", "gelu", "gelu_tanh"] = "swiglu"
    norm: Literal["rms", "layer"] = "rms"
    norm_epsilon: PositiveFloat = 1e-5
    final_norm: bool = True
    rotary_base: PositiveFloat = 10_000.0
    window: PositiveInt | None = None  # rows that a row sees, itself included
    distance_bias: bool = False  # each head prefers near positions, some more than others
    dropout: float = Field(0.0, ge=0, lt=1)
    mixers: tuple[Mixer, ...] | None = None  # one a layer, in place of `window` and `rotary_base`
    rotary_pairs: Literal["halves", "neighbours"] = "halves"  # which dimensions turn together
    rotary_stretch: RotaryStretch | None = None
    causal: bool = True  # if not, all rows see each other, and there is only the single pass
    bias: bool = False  # in the matrices of attention and of the MLP
    qk_norm: bool = False  # an RMS norm on each head's query and key
    head_gate: bool = False  # a sigmoid of the layer's input scales each head's output
    branch_end: Literal["norm", "scale"] | None = None  # on what is added to the residual

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.heads % (self.kv_heads or self.heads) or self.head_width % 2:
            raise ValueError("heads must be a multiple of kv_heads, and head_width must be even")
        return self

    @model_validator(mode="after")
    def _check_mixers(self) -> Self:
        if self.mixers is not None and (len(self.mixers) != self.layers or self.window):
            raise ValueError("mixers must hold one entry a layer, and each has its own window")
        if not self.causal and any(
            isinstance(mixer, ConvMixer) or mixer.window for mixer in self.layer_mixers
        ):
            raise ValueError("windows and convolutions are causal")
        return self

    @property
    def layer_mixers(self) -> tuple[Mixer, ...]:
        usual = AttentionMixer(window=self.window, rotary_base=self.rotary_base)
        return self.mixers or (usual,) * self.layers
