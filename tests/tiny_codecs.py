"""Tiny random codecs in their published layouts, with the real rates and numbers of codes.

Each writer fills a folder and returns it. Weights depend on their published names alone.
"""

import json
import re

import torch
from safetensors.torch import save_file
from seeded_weights import seeded_like

from timbrel.codecs import liquid, moss
from timbrel.codecs.configs import LiquidConfig
from timbrel.codecs.moss_config import MossCodecConfig

LIQUID = {
    "model_type": "liquid_codec",
    "encoder_dim": 16,
    "encoder_conv_dim": 8,
    "quantizer_dim": 24,
    "stft_n_fft": 1280,
    "stft_hop_length": 320,
    "stft_win_length": 1280,
    "stft_frame_stack": 6,
    "fsq_levels": [8, 7, 6, 6],
    "n_q": 12,
    "decoder_window": 30,
    "sampling_rate": 24000,
}
MIMI = {
    "model_type": "mimi",
    "hidden_size": 16,
    "upsample_groups": 16,
    "num_filters": 2,
    "codebook_dim": 8,
    "vector_quantization_hidden_dimension": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "intermediate_size": 32,
    "sliding_window": 10,
}
V1_SPELLINGS = {
    "self_attn.in_proj.": "self_attn.in_projs.0.",
    "self_attn.out_proj.": "self_attn.out_projs.0.",
    "ffn.0.": "linear1.",
    "ffn.2.": "linear2.",
}


def moss_config(channels, patches, stages, codebooks, rvq_dim, head_width):
    """`stages` are (width, layers, outputs, seconds), and each follows one of the `patches`."""
    encoder, features = [], 1
    for index, size in enumerate(patches):
        encoder.append({"module_type": "PatchedPretransform", "patch_size": size})
        features *= size
        for width, layers, outputs, seconds in stages[index : index + 1]:
            stage = {
                "module_type": "Transformer",
                "input_dimension": features,
                "output_dimension": outputs,
                "d_model": width,
                "num_heads": width // head_width,
                "num_layers": layers,
                "dim_feedforward": 4 * width,
                "causal": True,
                "norm": "layer_norm",
                "positional_embedding": "rope",
                "max_period": 10000,
                "gating": "none",
                "layer_scale": 0.01,
                "conv_layout": True,
            }
            encoder.append(stage | ({"context_duration": seconds} if seconds else {}))
            features = outputs
    swapped = {"input_dimension": "output_dimension", "output_dimension": "input_dimension"}
    return {
        "model_type": "moss-audio-tokenizer",
        "sampling_rate": 24000 * channels,
        "downsample_rate": 1920 * channels,
        "number_channels": channels,
        "encoder_kwargs": encoder,
        "decoder_kwargs": [{swapped.get(k, k): v for k, v in s.items()} for s in encoder[::-1]],
        "quantizer_kwargs": {
            "quantizer_type": "rlfq",
            "input_dim": features,
            "output_dim": features,
            "rvq_dim": rvq_dim,
            "num_quantizers": codebooks,
            "codebook_size": 1024,
            "codebook_dim": 8,
        },
    }


MOSS = moss_config(
    1, [240, 2, 4], [(16, 1, 8, None), (16, 1, 6, None), (16, 2, 24, None)], 32, 12, 8
)
MOSS |= {"model_type": "speech_tokenizer", "causal_transformer_context_duration": 0.4}
MOSS_NANO = moss_config(2, [240, 8, 4], [(16, 1, 2, 0.2), (16, 2, 6, 0.4)], 16, 12, 8)


def liquid_shapes(values):
    """The published tensors of a config, on the meta device."""
    config = LiquidConfig(**values)
    with torch.device("meta"):
        codec = liquid.LiquidCodec(config.spec("", ""), config)
    return liquid.NAMES.to_published(codec.state_dict())


def moss_shapes(values):
    """Version 1 has its own spellings, and no projection between equal widths."""
    config, first = MossCodecConfig(**values), values["model_type"] == "speech_tokenizer"
    projections = [
        f"{coder}.{index}.{side}_proj.weight"
        for coder in ("encoder", "decoder")
        for index in range(len(config.encoder_kwargs))
        for side in ("input", "output")
    ]
    with torch.device("meta"):
        codec = moss.MossCodec(config.spec("", ""), config, () if first else projections)
    tensors = moss.NAMES.to_published(codec.state_dict())
    if not first:
        return tensors
    spelling = re.compile("|".join(map(re.escape, V1_SPELLINGS)))
    return {spelling.sub(lambda m: V1_SPELLINGS[m[0]], name): t for name, t in tensors.items()}


def write_checkpoint(folder, config, tensors, shards=0):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    files = [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    files = files or ["model.safetensors"]
    file_of = {name: files[number % len(files)] for number, name in enumerate(tensors)}
    for file in files:
        part = {name: tensor for name, tensor in tensors.items() if file_of[name] == file}
        save_file(part, folder / file, {"format": "pt"})
    if shards:
        index = {"metadata": {}, "weight_map": file_of}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def write_liquid(folder, config=LIQUID):
    """LFM3-Audio keeps this in its subfolder `audio_tokenizer`."""
    tensors = {name: t.bfloat16() for name, t in seeded_like(liquid_shapes(config)).items()}
    tensors["decoder.istft.window"] = torch.hann_window(config["stft_n_fft"])
    return write_checkpoint(folder, config, tensors)


def write_moss(folder, config=MOSS):
    return write_checkpoint(folder, config, seeded_like(moss_shapes(config)), shards=2)


def write_moss_nano(folder):
    return write_moss(folder, MOSS_NANO)


def mimi_tensors(prefix="", config=MIMI):
    """CSM keeps these under `codec_model.`, and `MIMI` as its `codec_config`."""
    import transformers

    with torch.device("meta"):
        in_memory = transformers.MimiModel(transformers.MimiConfig(**config)).state_dict()
    # In memory, recent releases nest each half's modules. Files stay flat.
    nested = re.compile(r"^(?:en|de)coder\.(?!layers)|_seanet")
    tensors = seeded_like({nested.sub("", name): tensor for name, tensor in in_memory.items()})
    return {
        prefix + name: tensor.abs() + 0.1 if name.endswith("cluster_usage") else tensor
        for name, tensor in tensors.items()
    }


def write_mimi(folder):
    return write_checkpoint(folder, MIMI, mimi_tensors())
