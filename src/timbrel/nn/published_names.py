"""The tensor names of published transformers, without their token tables. See `names.py`."""

from timbrel.nn.names import nest

QKV = ("mixer.q_proj", "mixer.k_proj", "mixer.v_proj")

# Also Qwen3, and both transformers of CSM.
LLAMA = {"norm": "norm"} | nest(
    "layers.#.",
    "layers.#.",
    {
        "input_layernorm": "mixer_norm",
        "self_attn": "mixer",
        "post_attention_layernorm": "mlp_norm",
        "mlp": "mlp",
    },
)

LFM3 = {"embedding_norm": "norm"} | nest(
    "layers.#.",
    "layers.#.",
    {
        "operator_norm": "mixer_norm",
        "self_attn": "mixer",
        "conv.in_proj": "mixer.in_proj",
        "conv.conv": "mixer.conv",
        "conv.out_proj": "mixer.out_proj",
        "post_operator_norm": "mixer_end",
        "ffn_norm": "mlp_norm",
        "feed_forward.w1": "mlp.gate_proj",
        "feed_forward.w3": "mlp.up_proj",
        "feed_forward.w2": "mlp.down_proj",
        "post_ffn_norm": "mlp_end",
        "self_attn.gate_proj": "mixer.gate_proj",
        "self_attn.g_proj": "mixer.gate_proj",  # as transformers' own classes spell it
    },
)

# MOSS's GPT-2 blocks, whose matrices are [outputs, inputs], unlike those of GPT-2 itself.
MOSS_GPT2 = {"ln_f": "norm"} | nest(
    "h.#.",
    "layers.#.",
    {
        "ln_1": "mixer_norm",
        "attn.c_attn": QKV,
        "attn.c_proj": "mixer.o_proj",
        "ln_2": "mlp_norm",
        "mlp.fc_in": "mlp.up_proj",
        "mlp.fc_out": "mlp.down_proj",
    },
)
