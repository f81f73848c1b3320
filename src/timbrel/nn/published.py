"""Published transformer configs as our settings. Nothing here imports torch.

Keys that do not change the computation are ignored. A value that we do not implement is an error
by name. Defaults are those of transformers' own config classes.
"""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict

from timbrel.errors import TimbrelError
from timbrel.nn.config import TransformerConfig
from timbrel.storage import Settings, parse_settings


class Published(Settings):
    """Part of a config that others wrote."""

    model_config = ConfigDict(extra="ignore")


def read_json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.") from None
    if not isinstance(values, dict):
        raise TimbrelError(f"{path} holds no JSON object. Copy or download it again.")
    return values


class _Sizes(Published):
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    attention_bias: Literal[False] = False

    def ours(self) -> dict[str, Any]:
        return {
            "width": self.hidden_size,
            "layers": self.num_hidden_layers,
            "heads": self.num_attention_heads,
            "mlp_width": self.intermediate_size,
            "kv_heads": self.num_key_value_heads,
            "head_width": self.head_dim or self.hidden_size // self.num_attention_heads,
        }


class _LlamaRope(Published):
    rope_type: Literal["default", "llama3"] = "default"
    type: Literal["default"] = "default"  # the older spelling
    rope_theta: float | None = None
    partial_rotary_factor: Literal[1] = 1
    factor: float | None = None
    original_max_position_embeddings: int | None = None
    low_freq_factor: float | None = None
    high_freq_factor: float | None = None


class _Llama(_Sizes):
    hidden_act: Literal["silu"] = "silu"
    mlp_bias: Literal[False] = False
    use_sliding_window: Literal[False] = False
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000.0
    rope_scaling: _LlamaRope | None = None
    rope_parameters: _LlamaRope | None = None  # newer files hold both of the above here


def llama_config(values: dict[str, Any], origin: object) -> TransformerConfig:
    """Llama, and both transformers of CSM."""
    theirs = parse_settings(_Llama, values, origin)
    rope = theirs.rope_scaling or theirs.rope_parameters or _LlamaRope()
    ours = theirs.ours() | {
        "norm_epsilon": theirs.rms_norm_eps,
        "rotary_base": rope.rope_theta or theirs.rope_theta,
    }
    if rope.rope_type == "llama3":
        ours["rotary_stretch"] = {
            "factor": rope.factor,
            "context": rope.original_max_position_embeddings,
            "slow_turns": rope.low_freq_factor,
            "fast_turns": rope.high_freq_factor,
        }
    return parse_settings(TransformerConfig, ours, origin)


def qwen3_config(values: dict[str, Any], origin: object) -> TransformerConfig:
    return llama_config({"head_dim": 128} | values, origin).model_copy(update={"qk_norm": True})


class _Lfm3Rope(Published):
    # LFM3-Audio's file says `default` and means `proportional`: its own code honours the factor.
    rope_type: Literal["default", "proportional"] = "default"
    rope_theta: float
    partial_rotary_factor: float = 1.0
    factor: Literal[1] = 1


class _Lfm3(_Sizes):
    head_dim: int | None = 128
    layer_types: list[Literal["conv", "full_attention", "sliding_attention"]]
    rope_parameters: dict[str, _Lfm3Rope]
    norm_eps: float = 1e-5
    conv_bias: Literal[False] = False
    conv_L_cache: int = 7
    sliding_window: int | None = 256
    use_sandwich_norm: bool = True
    use_attention_gate: bool = True
    is_causal: bool = True


def lfm3_config(values: dict[str, Any], origin: object) -> TransformerConfig:
    """LFM3's backbone, its depth decoder and the stacks of its codec."""
    theirs = parse_settings(_Lfm3, values, origin)
    mixers: list[dict[str, Any]] = []
    for kind in theirs.layer_types:
        if kind == "conv":
            mixers.append({"kind": "conv", "taps": theirs.conv_L_cache})
        elif rope := theirs.rope_parameters.get(kind):
            window = theirs.sliding_window if kind == "sliding_attention" else None
            rotary = {"rotary_base": rope.rope_theta, "rotary_share": rope.partial_rotary_factor}
            mixers.append({"window": window} | rotary)
        else:
            raise TimbrelError(f"{origin}: rope_parameters has no entry for {kind}.")
    ours = theirs.ours() | {
        "mixers": mixers,
        "norm_epsilon": theirs.norm_eps,
        "causal": theirs.is_causal,
        "qk_norm": True,
        "head_gate": theirs.use_attention_gate,
        "branch_end": "norm" if theirs.use_sandwich_norm else None,
    }
    return parse_settings(TransformerConfig, ours, origin)


class _MossGpt2(Published):
    n_embd: int
    n_layer: int
    n_head: int
    n_inner: int | None = None
    position_embedding_type: Literal["rope"]
    rope_base: float = 10_000.0
    activation_function: Literal["gelu_new", "gelu_pytorch_tanh", "gelu"] = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False


def moss_gpt2_config(values: dict[str, Any], origin: object) -> TransformerConfig:
    """Both transformers of MOSS-TTS-Nano."""
    theirs = parse_settings(_MossGpt2, values, origin)
    ours = {
        "width": theirs.n_embd,
        "layers": theirs.n_layer,
        "heads": theirs.n_head,
        "head_width": theirs.n_embd // theirs.n_head,
        "mlp_width": theirs.n_inner or 4 * theirs.n_embd,
        "mlp": "gelu" if theirs.activation_function == "gelu" else "gelu_tanh",
        "norm": "layer",
        "norm_epsilon": theirs.layer_norm_epsilon,
        "rotary_base": theirs.rope_base,
        "rotary_pairs": "neighbours",
        "bias": True,
    }
    return parse_settings(TransformerConfig, ours, origin)
