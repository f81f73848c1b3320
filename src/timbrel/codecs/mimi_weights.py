"""Mimi's published tensors (the transformers layout), rearranged for our layers."""

from pathlib import Path

import torch
from torch import Tensor

from timbrel.codecs.configs import MimiConfig
from timbrel.codecs.mimi import Mimi
from timbrel.codecs.spec import CodecSpec
from timbrel.errors import TimbrelError
from timbrel.nn.convolution import CausalConv
from timbrel.nn.loading import load_strictly

LAYER_NAMES = {
    "input_layernorm.weight": "mixer_norm.weight",
    "input_layernorm.bias": "mixer_norm.bias",
    "self_attn.q_proj.weight": "mixer.q_proj.weight",
    "self_attn.k_proj.weight": "mixer.k_proj.weight",
    "self_attn.v_proj.weight": "mixer.v_proj.weight",
    "post_attention_layernorm.weight": "mlp_norm.weight",
    "post_attention_layernorm.bias": "mlp_norm.bias",
    "mlp.fc1.weight": "mlp.up_proj.weight",
}
# Each branch ends in a learned scale, which folds into the branch's last matrix.
SCALED_NAMES = {
    ("self_attn.o_proj.weight", "self_attn_layer_scale.scale"): "mixer.o_proj.weight",
    ("mlp.fc2.weight", "mlp_layer_scale.scale"): "mlp.down_proj.weight",
}
QUANTISERS = [f"quantizer.{kind}_residual_vector_quantizer" for kind in ("semantic", "acoustic")]


def load_mimi(
    spec: CodecSpec, config: MimiConfig, published: dict[str, Tensor], origin: Path
) -> Mimi:
    with torch.device("meta"):
        mimi = Mimi(spec, config)
    try:
        ours = _take_convolutions(mimi, published)
        ours |= _take_transformers(published, config.num_hidden_layers)
        ours |= _take_quantisers(published, spec.codebooks)
    except KeyError as error:
        raise TimbrelError(
            f"{origin} lacks Mimi's tensor {error}. Copy or download it again."
        ) from None
    load_strictly(mimi, ours | published, origin)  # whatever was not taken counts as unexpected
    return mimi


def _take_convolutions(mimi: Mimi, published: dict[str, Tensor]) -> dict[str, Tensor]:
    ours = {"upsample": published.pop("upsample.conv.weight")[:, 0].T.contiguous()}
    for name, module in mimi.named_modules():
        if isinstance(module, CausalConv):
            coder, layers, rest = name.partition(".layers.")
            theirs = f"{coder}{layers}{rest.replace('layers', 'block')}.conv"
            converted = module.convert(
                published.pop(f"{theirs}.weight"), published.pop(f"{theirs}.bias", None)
            )
            ours |= {f"{name}.{key}": tensor for key, tensor in converted.items()}
    return ours


def _take_transformers(published: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    ours = {}
    for coder in ("encoder", "decoder"):
        for index in range(layers):
            layer = f"{coder}_transformer.layers.{index}."
            for theirs, name in LAYER_NAMES.items():
                ours[layer + name] = published.pop(layer + theirs)
            for (matrix, scale), name in SCALED_NAMES.items():
                ours[layer + name] = (
                    published.pop(layer + matrix) * published.pop(layer + scale)[:, None]
                )
    return ours


def _take_quantisers(published: dict[str, Tensor], count: int) -> dict[str, Tensor]:
    semantic, acoustic = QUANTISERS
    codebooks = []
    for layer in [f"{semantic}.layers.0", *(f"{acoustic}.layers.{i}" for i in range(count - 1))]:
        del published[f"{layer}.codebook.initialized"]
        usage = published.pop(f"{layer}.codebook.cluster_usage").clamp(min=1e-5)
        codebooks.append(published.pop(f"{layer}.codebook.embed_sum") / usage[:, None])
    inputs = [published.pop(f"{name}.input_proj.weight")[..., 0] for name in QUANTISERS]
    outputs = [published.pop(f"{name}.output_proj.weight")[..., 0] for name in QUANTISERS]
    return {
        "codebooks": torch.stack(codebooks),
        "to_latent.weight": torch.cat(inputs),
        "from_latent.weight": torch.cat(outputs, dim=1),
    }
