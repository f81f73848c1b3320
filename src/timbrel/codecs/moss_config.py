"""The published config of the MOSS audio tokenizers. Nothing here imports torch."""

import math
from typing import Annotated, Literal, Self

from pydantic import AliasChoices, Field, PositiveFloat, PositiveInt, model_validator

from timbrel.codecs.spec import CodecSpec
from timbrel.nn.config import TransformerConfig
from timbrel.nn.published import Published


class PatchConfig(Published):
    module_type: Literal["PatchedPretransform"]
    patch_size: PositiveInt


class StageConfig(Published):
    module_type: Literal["Transformer"]
    input_dimension: PositiveInt
    output_dimension: PositiveInt
    d_model: PositiveInt
    num_heads: PositiveInt
    num_layers: PositiveInt
    dim_feedforward: PositiveInt = 2048
    max_period: PositiveFloat = 10_000.0
    layer_scale: float | None = None  # its value is only where training began
    context_duration: PositiveFloat | None = None  # seconds
    causal: Literal[True]
    positional_embedding: Literal["rope"]
    norm: Literal["layer_norm"] = "layer_norm"
    gating: Literal["none"] = "none"

    def transformer(self, window: int) -> TransformerConfig:
        return TransformerConfig(
            width=self.d_model,
            layers=self.num_layers,
            heads=self.num_heads,
            head_width=self.d_model // self.num_heads,
            mlp_width=self.dim_feedforward,
            mlp="gelu",
            norm="layer",
            final_norm=False,
            rotary_base=self.max_period,
            rotary_pairs="neighbours",
            window=window,
            branch_end=None if self.layer_scale is None else "scale",
        )


class QuantiserConfig(Published):
    quantizer_type: Literal["rlfq", "random_prefix_rlfq"] = "rlfq"
    input_dim: PositiveInt
    rvq_dim: PositiveInt
    output_dim: PositiveInt
    num_quantizers: PositiveInt
    codebook_size: PositiveInt
    codebook_dim: PositiveInt


Step = Annotated[PatchConfig | StageConfig, Field(discriminator="module_type")]


def _folding(steps: list[Step]) -> int:
    return math.prod(step.patch_size for step in steps if isinstance(step, PatchConfig))


class MossCodecConfig(Published):
    sampling_rate: PositiveInt = Field(
        validation_alias=AliasChoices("sampling_rate", "sample_rate")
    )
    downsample_rate: PositiveInt
    number_channels: PositiveInt = 1
    enable_channel_interleave: bool = True
    causal_transformer_context_duration: PositiveFloat = 10.0
    encoder_kwargs: list[Step]
    decoder_kwargs: list[Step]
    quantizer_type: Literal["rlfq", "random_prefix_rlfq"] = "rlfq"
    quantizer_kwargs: QuantiserConfig

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        if self.number_channels > 1 and not self.enable_channel_interleave:
            raise ValueError("enable_channel_interleave must be true for several channels")
        samples = self.downsample_rate * self.number_channels
        if {_folding(self.encoder_kwargs), _folding(self.decoder_kwargs)} != {samples}:
            raise ValueError("the patch sizes must multiply to downsample_rate * number_channels")
        return self

    def rows_per_frame(self, decoding: bool, index: int) -> int:
        """In one step of the decoder or the encoder."""
        return _folding(self.decoder_kwargs[:index] if decoding else self.encoder_kwargs[index:])

    def window(self, stage: StageConfig, rows_per_frame: int) -> int:
        seconds = stage.context_duration or self.causal_transformer_context_duration
        return round(seconds * rows_per_frame * self.sampling_rate / self.downsample_rate)

    def spec(self, name: str, revision: str) -> CodecSpec:
        stages = [
            (step, self.rows_per_frame(decoding, index))
            for decoding, steps in ((False, self.encoder_kwargs), (True, self.decoder_kwargs))
            for index, step in enumerate(steps)
            if isinstance(step, StageConfig)
        ]
        return CodecSpec(
            name,
            revision,
            sample_rate=self.sampling_rate,
            frame_samples=self.downsample_rate,
            codebooks=self.quantizer_kwargs.num_quantizers,
            codebook_size=self.quantizer_kwargs.codebook_size,
            default_codebooks=self.quantizer_kwargs.num_quantizers,
            rows_per_frame=max((rows for _, rows in stages), default=1),
            window_rows=max((self.window(*stage) for stage in stages), default=1),
            channels=self.number_channels,
        )
