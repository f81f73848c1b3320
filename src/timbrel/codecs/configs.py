"""The published configs of Mimi and the Liquid codec. Nothing here imports torch.

A value that we do not implement is an error by name.
"""

import math
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from timbrel.codecs.spec import CodecSpec
from timbrel.nn.config import AttentionMixer, ConvMixer, TransformerConfig
from timbrel.nn.published import Published


class _MimiRope(Published):
    rope_type: Literal["default"] = "default"
    rope_theta: Literal[10_000] = 10_000


class MimiConfig(Published):
    """The defaults are those of `kyutai/mimi`."""

    sampling_rate: PositiveInt = 24_000
    hidden_size: PositiveInt = 512
    num_filters: PositiveInt = 64
    upsampling_ratios: tuple[PositiveInt, ...] = (8, 6, 5, 4)
    codebook_size: PositiveInt = 2048
    codebook_dim: PositiveInt = 256
    num_quantizers: PositiveInt = 32
    num_hidden_layers: PositiveInt = 8
    num_attention_heads: PositiveInt = 8
    num_key_value_heads: PositiveInt = 8
    intermediate_size: PositiveInt = 2048
    sliding_window: PositiveInt = 250
    norm_eps: float = 1e-5
    # Any other setting changes the names or shapes of tensors, which loading checks.
    hidden_act: Literal["gelu"] = "gelu"
    use_causal_conv: Literal[True] = True
    pad_mode: Literal["constant"] = "constant"
    trim_right_ratio: Literal[1] = 1
    rope_theta: Literal[10_000] = 10_000
    rope_parameters: _MimiRope | None = None

    def transformer(self) -> TransformerConfig:
        return TransformerConfig(
            width=self.hidden_size,
            layers=self.num_hidden_layers,
            heads=self.num_attention_heads,
            kv_heads=self.num_key_value_heads,
            head_width=self.hidden_size // self.num_attention_heads,
            mlp_width=self.intermediate_size,
            mlp="gelu",
            norm="layer",
            norm_epsilon=self.norm_eps,
            final_norm=False,
            window=self.sliding_window,
        )

    def spec(self, name: str, revision: str) -> CodecSpec:
        return CodecSpec(
            name,
            revision,
            sample_rate=self.sampling_rate,
            frame_samples=2 * math.prod(self.upsampling_ratios),
            codebooks=self.num_quantizers,
            codebook_size=self.codebook_size,
            default_codebooks=min(16, self.num_quantizers),
            rows_per_frame=2,
            window_rows=self.sliding_window,
        )


class LiquidConfig(Published):
    sampling_rate: PositiveInt = 24_000
    encoder_dim: PositiveInt
    encoder_conv_dim: PositiveInt
    quantizer_dim: PositiveInt
    stft_n_fft: PositiveInt
    stft_win_length: PositiveInt
    stft_hop_length: PositiveInt
    stft_frame_stack: PositiveInt
    fsq_levels: tuple[PositiveInt, ...] = Field(min_length=1)
    n_q: PositiveInt
    decoder_window: PositiveInt

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Some releases nest the settings under `model`."""
        return {**values, **values.get("model", {})}

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        size, hop = self.stft_n_fft, self.stft_hop_length
        if self.stft_win_length != size or size % hop or size == hop or hop % 2:
            raise ValueError("stft_win_length must be stft_n_fft, and span several even hops")
        return self

    def transformer(self, window: int | None) -> TransformerConfig:
        """The file gives only the width. The publisher's code fixes the rest."""
        attention = AttentionMixer(window=window, rotary_base=1e6)
        return TransformerConfig(
            width=self.encoder_dim,
            layers=8,
            heads=8,
            kv_heads=2,
            mlp_width=2304,
            mixers=tuple(attention if i in (2, 4, 6) else ConvMixer(taps=7) for i in range(8)),
            qk_norm=True,
            head_gate=True,
            branch_end="norm",
        )

    def spec(self, name: str, revision: str) -> CodecSpec:
        return CodecSpec(
            name,
            revision,
            sample_rate=self.sampling_rate,
            frame_samples=self.stft_hop_length * self.stft_frame_stack,
            codebooks=self.n_q,
            codebook_size=math.prod(self.fsq_levels),
            default_codebooks=self.n_q,
            rows_per_frame=self.stft_frame_stack,
            window_rows=self.decoder_window,
            lag_samples=(self.stft_n_fft - self.stft_hop_length) // 2,
        )
