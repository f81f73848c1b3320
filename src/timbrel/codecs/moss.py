"""The MOSS audio tokenizers: causal transformers between steps that fold time into features.

Channels are interleaved sample by sample into one stream. Shapes: B streams, F frames, T rows.
"""

from collections.abc import Container
from pathlib import Path

import torch
from torch import Tensor, nn

from timbrel.codecs.base import Codec
from timbrel.codecs.moss_config import MossCodecConfig, PatchConfig, StageConfig
from timbrel.codecs.moss_quantiser import CosineQuantiser
from timbrel.codecs.spec import CodecSpec
from timbrel.nn.loading import load_strictly
from timbrel.nn.names import Names, Table, nest
from timbrel.nn.published_names import QKV
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer

_LAYER: Table = {
    "norm1": "mixer_norm",
    "self_attn.in_proj.weight": tuple(f"{name}.weight" for name in QKV),
    "self_attn.out_proj.weight": "mixer.o_proj.weight",
    "layer_scale_1.scale": "mixer_end.weight",
    "norm2": "mlp_norm",
    "ffn.0": "mlp.up_proj",
    "ffn.2": "mlp.down_proj",
    "layer_scale_2.scale": "mlp_end.weight",
    # The spellings of version 1.
    "self_attn.in_projs.0": QKV,
    "self_attn.in_proj_weight": tuple(f"{name}.weight" for name in QKV),
    "self_attn.out_projs.0": "mixer.o_proj",
    "linear1": "mlp.up_proj",
    "linear2": "mlp.down_proj",
}
_PROJECTION = {
    "bias": "bias",
    "parametrizations.weight.original0": "gain",
    "parametrizations.weight.original1": "direction",
    "weight_g": "gain",  # as older releases of torch named them
    "weight_v": "direction",
}
NAMES = Names(
    nest("encoder.#.transformer.layers.#.", "encoder.#.transformer.layers.#.", _LAYER)
    | nest("decoder.#.transformer.layers.#.", "decoder.#.transformer.layers.#.", _LAYER)
    | nest("quantizer.input_proj.", "quantiser.input_proj.", _PROJECTION)
    | nest("quantizer.output_proj.", "quantiser.output_proj.", _PROJECTION)
    | nest("quantizer.quantizers.#.in_proj.", "quantiser.queries.#.", _PROJECTION)
    | nest("quantizer.quantizers.#.out_proj.", "quantiser.answers.#.", _PROJECTION)
    | {"quantizer.quantizers.#.codebook.weight": "quantiser.entries.#"}
)


class Patch(nn.Module):
    """[B, T * size, width] <-> [B, T, width * size], with each feature's rows side by side."""

    def __init__(self, size: int, unfolds: bool) -> None:
        super().__init__()
        self.size, self.unfolds = size, unfolds

    def forward(self, x: Tensor, state: State) -> Tensor:
        if self.unfolds:
            return torch.unflatten(x, 2, (-1, self.size)).mT.flatten(1, 2)
        return x.reshape(x.shape[0], -1, self.size, x.shape[2]).mT.flatten(2)


class Stage(nn.Module):
    def __init__(self, config: StageConfig, window: int, name: str, stored: Container[str]) -> None:
        super().__init__()

        def projection(side: str, inputs: int, outputs: int) -> nn.Module:
            # Between equal widths, some versions have one and some do not.
            if inputs == outputs and f"{name}.{side}_proj.weight" not in stored:
                return nn.Identity()
            return nn.Linear(inputs, outputs, bias=False)

        self.input_proj = projection("input", config.input_dimension, config.d_model)
        self.transformer = Transformer(config.transformer(window))
        self.output_proj = projection("output", config.d_model, config.output_dimension)

    def forward(self, x: Tensor, state: State) -> Tensor:
        x = x.to(next(self.parameters()).dtype)
        rows: Tensor = self.output_proj(self.transformer(self.input_proj(x), state))
        return rows


class MossCodec(Codec):
    eight_bit_part = "transformer"  # not the projections, the last of which gives the samples
    chunk_frames = 32

    def __init__(self, spec: CodecSpec, config: MossCodecConfig, stored: Container[str]) -> None:
        """`stored` holds the names of the checkpoint's tensors."""
        super().__init__(spec)
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        self.quantiser = CosineQuantiser(config.quantizer_kwargs)
        for coder, steps in (
            ("encoder", config.encoder_kwargs),
            ("decoder", config.decoder_kwargs),
        ):
            decoding, modules = coder == "decoder", getattr(self, coder)
            for index, step in enumerate(steps):
                if isinstance(step, PatchConfig):
                    modules.append(Patch(step.patch_size, unfolds=decoding))
                else:
                    window = config.window(step, config.rows_per_frame(decoding, index))
                    modules.append(Stage(step, window, f"{coder}.{index}", stored))

    def encode_chunk(self, samples: Tensor, codebooks: int, state: State) -> Tensor:
        channels = samples[:, None] if samples.dim() == 2 else samples
        x = channels.expand(-1, self.spec.channels, -1).mT.reshape(len(samples), -1, 1)
        for index, step in enumerate(self.encoder):
            x = step(x, state.scope(str(index)))
        return self.quantiser.search(x, self.codebooks[:codebooks])

    def decode_channels(self, latent: Tensor, state: State) -> Tensor:
        first, others = latent.float().chunk(2, dim=-1)
        x: Tensor = self.quantiser.output_proj(first + others)
        for index, step in enumerate(self.decoder):
            x = step(x, state.scope(str(index)))
        return x.reshape(x.shape[0], -1, self.spec.channels).mT.float()

    def decode(self, latent: Tensor, state: State) -> Tensor:
        return self.decode_channels(latent, state).mean(dim=1)


def load_moss(
    spec: CodecSpec, config: MossCodecConfig, published: dict[str, Tensor], origin: Path
) -> MossCodec:
    with torch.device("meta"):
        codec = MossCodec(spec, config, published)
    load_strictly(codec, published, origin, NAMES)
    codec.register_buffer("codebooks", codec.quantiser.derive_vectors(), persistent=False)
    return codec
