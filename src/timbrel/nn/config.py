"""The settings that tell one transformer from another."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from timbrel.storage import Settings


class TransformerConfig(Settings):
    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    mlp_width: PositiveInt
    kv_heads: PositiveInt | None = None  # fewer than `heads` for grouped-query attention
    head_width: PositiveInt = 64
    mlp: Literal["swiglu", "gelu"] = "swiglu"
    norm: Literal["rms", "layer"] = "rms"
    norm_epsilon: PositiveFloat = 1e-5
    final_norm: bool = True
    rotary_base: PositiveFloat = 10_000.0
    window: PositiveInt | None = None  # rows that a row sees, itself included
    distance_bias: bool = False  # each head prefers near positions, some more than others
    dropout: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.heads % (self.kv_heads or self.heads) or self.head_width % 2:
            raise ValueError("heads must be a multiple of kv_heads, and head_width must be even")
        return self
