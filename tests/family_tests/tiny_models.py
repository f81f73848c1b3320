"""Tiny random models of the published families, in their real file layouts.

Weights depend on their published names alone. Each writer fills a folder and returns it.
"""

import json
import shutil
from pathlib import Path

import torch
from seeded_weights import seeded_like
from tiny_codecs import (
    MIMI,
    mimi_tensors,
    write_checkpoint,
    write_liquid,
    write_moss,
    write_moss_nano,
)
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from timbrel.models.families.catalogue import read_family

# These reach across the joints of a template, so that a prompt cut in other places has other ids.
MERGES = [("Ċ", "H"), ("]", "H"), ("Ċ", "Ċ"), ("e", "r"), (".", "Ċ"), ("Ċ", "<"), ("Ċ", "P")]
FIRST_MARKER, VOCABULARY = 256 + len(MERGES), 280
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}
LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 0.125, "high_freq_factor": 0.5}
CSM_MARKERS = ["<|begin_of_text|>", "<|end_of_text|>", "<|AUDIO|>", "<|audio_eos|>"]
CSM = SIZES | {
    "model_type": "csm",
    "text_vocab_size": VOCABULARY,
    "bos_token_id": FIRST_MARKER,
    "audio_token_id": FIRST_MARKER + 2,
    "pad_token_id": FIRST_MARKER + 2,
    "audio_eos_token_id": FIRST_MARKER + 3,
    "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 64},
    "transformers_weights": "transformers.safetensors.index.json",
    "codec_config": MIMI,
    "depth_decoder_config": SIZES
    | {
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "backbone_hidden_size": 16,
        "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 16},
    },
}
LFM3_MARKERS = ["<|startoftext|>", "<|im_start|>", "<|im_end|>", "<|audio_start|>", "<|audio_out|>"]
FULL_ROTATION = {"rope_type": "default", "rope_theta": 1e6}
LFM3 = {
    "model_type": "lfm3_audio",
    "codebooks": 12,
    "audio_vocab_size": 2017,
    "maskgit_steps": 3,
    "audio_start_token_id": FIRST_MARKER + 3,
    "audio_out_token_id": FIRST_MARKER + 4,
    "lfm": SIZES
    | {
        "vocab_size": VOCABULARY,
        "num_hidden_layers": 4,
        "layer_types": ["conv", "full_attention", "conv", "sliding_attention"],
        "sliding_window": 6,
        "rope_parameters": {
            "full_attention": FULL_ROTATION | {"partial_rotary_factor": 0.5, "rope_theta": 50.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        },
    },
    "depthformer": SIZES
    | {
        "hidden_size": 8,
        "layer_types": ["full_attention"] * 2,
        "use_sandwich_norm": False,
        "is_causal": False,
        "rope_parameters": {"full_attention": FULL_ROTATION},
    },
}
NANO = {
    "model_type": "moss_tts_nano",
    "n_vq": 4,
    "local_transformer_layers": 1,
    "gpt2_config": {
        "vocab_size": 340,
        "n_embd": 16,
        "n_layer": 2,
        "n_head": 2,
        "n_inner": 24,
        "position_embedding_type": "rope",
    },
}
DELAY_MARKERS = {
    "pad": "<|endoftext|>",
    "im_start": "<|im_start|>",
    "im_end": "<|im_end|>",
    "audio_start": "<|audio_start|>",
    "audio_end": "<|audio_end|>",
    "audio_user_slot": "<|audio_user_slot|>",
    "audio_assistant_gen_slot": "<|audio_assistant_gen_slot|>",
    "audio_assistant_delay_slot": "<|audio_assistant_delay_slot|>",
}
DELAY = {
    "model_type": "moss_tts_delay",
    "n_vq": 4,
    "language_config": SIZES | {"vocab_size": VOCABULARY, "rope_theta": 1e6},
    **{f"{name}_token_id": FIRST_MARKER + at for at, name in enumerate(DELAY_MARKERS)},
}


def published_shapes(folder, config):
    """The tensors that `config` builds, on the meta device, under their names in the file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    family = read_family(folder)
    with torch.device("meta"):
        return family.names.to_published(family.build().state_dict())


def write_tokenizer(folder, markers):
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([AddedToken(marker, special=True) for marker in markers])
    tokenizer.save(str(folder / "tokenizer.json"))


def write_csm(folder, config=CSM, dtype=torch.float32):
    tensors = seeded_like(published_shapes(folder, config))
    frames = tensors["backbone_model.embed_tokens.embed_audio_tokens.weight"]
    tensors["depth_decoder.model.embed_tokens.weight"] = frames.clone()
    # As in a trained model, the logits that are no code of the codec never win.
    tensors["lm_head.weight"][2048:] = 0
    tensors["depth_decoder.codebooks_head.weight"].mul_(40)[..., 2048:] = 0
    tensors = {name: tensor.to(dtype) for name, tensor in tensors.items()}
    write_checkpoint(folder, config, tensors | mimi_tensors("codec_model."), shards=2)
    (folder / "model.safetensors.index.json").rename(folder / CSM["transformers_weights"])
    write_checkpoint(folder, config, {"backbone.norm.scale": torch.ones(16)})  # Sesame's own layout
    write_tokenizer(folder, CSM_MARKERS)
    return folder


def write_lfm3(folder, dtype=torch.float32):
    tensors = seeded_like(published_shapes(folder, LFM3) | {"mlp.model.0.bias": torch.empty(4)})
    tensors["depth_embeddings.5.embedding.weight"][-1] *= 1.5  # so that speech ends before long
    for k in range(12):
        table = tensors[f"depth_embeddings.{k}.embedding.weight"]
        tensors[f"depth_embeddings.{k}.to_logits.weight"] = table.clone()
    tensors |= seeded_like({"encoder.lfm.lfm.layers.2.self_attn.q_proj.weight": torch.empty(4, 4)})
    write_checkpoint(folder, LFM3, {name: tensor.to(dtype) for name, tensor in tensors.items()})
    write_tokenizer(folder, LFM3_MARKERS)
    write_liquid(folder / "audio_tokenizer")
    return folder


def write_nano(folder):
    tensors = seeded_like(published_shapes(folder, NANO))
    write_moss_nano(folder / "audio_tokenizer")
    return save_nano(folder, tensors, patience=0.3)


def save_nano(folder, tensors, patience):
    """Like the published one, a pickle whose heads share memory with its tables.

    `patience` leans the model towards going on, and away from its end token.
    """
    words = tensors["text_lm_head.weight"] = tensors["transformer.wte.weight"]
    tensors["local_transformer.ln_f.bias"] += patience * (words[9] - words[7])
    for name in [name for name in tensors if name.startswith("audio_embeddings.")]:
        tensors[name.replace("embeddings", "lm_heads")] = tensors[name]
    torch.save(tensors, folder / "pytorch_model.bin")
    pieces = Path(__file__).parents[1] / "data" / "recorded" / "nano_tokenizer.model"
    shutil.copy(pieces, folder / "tokenizer.model")
    return folder


def write_delay(folder):
    write_checkpoint(folder, DELAY, seeded_like(published_shapes(folder, DELAY)), shards=2)
    write_tokenizer(folder, DELAY_MARKERS.values())
    write_moss(folder / "audio_tokenizer")
    return folder


WRITERS = {"csm": write_csm, "lfm3": write_lfm3, "nano": write_nano, "delay": write_delay}
