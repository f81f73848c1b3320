"""The configs of the published models at their real sizes."""

from tiny_models import FULL_ROTATION, LFM3, NANO


def sizes(width, mlp, layers, heads, kv_heads, head_width, **others):
    return {
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_width,
    } | others


MIXERS = ["conv", "conv", *["full_attention", "conv", "sliding_attention", "conv"] * 6][:24]
ROTATIONS = LFM3["lfm"]["rope_parameters"] | {
    "full_attention": FULL_ROTATION | {"partial_rotary_factor": 0.5}
}
REAL_LFM3 = {
    "model_type": "lfm3_audio",
    "lfm": sizes(2048, 7680, 24, 16, 4, 128, layer_types=MIXERS, rope_parameters=ROTATIONS),
    "depthformer": LFM3["depthformer"]
    | sizes(1024, 2816, 3, 32, 8, 32, layer_types=["full_attention"] * 3),
}
REAL_GPT2 = {"vocab_size": 16384, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_inner": 3072}
REAL_NANO = NANO | {"n_vq": 16, "gpt2_config": NANO["gpt2_config"] | REAL_GPT2}
REAL_QWEN = sizes(4096, 12288, 36, 32, 8, 128, vocab_size=155_648)
