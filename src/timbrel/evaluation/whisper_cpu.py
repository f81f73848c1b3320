"""Whisper, arranged for a CPU: the same sums, in pieces that suit its caches and its bfloat16."""

from typing import Any

import torch
from torch import Tensor, nn

_ATTENTION = "timbrel-by-head"


def arrange_for_cpu(whisper: Any) -> None:
    """`whisper` is transformers' `WhisperForConditionalGeneration`."""
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.modeling_outputs import BaseModelOutput

    encode, usual = whisper.model.encoder.forward, AttentionInterface()["sdpa"]

    def encode_in_turn(input_features: Tensor, **options: Any) -> BaseModelOutput:
        """A batch's activations are so large that they are faulted in anew for every layer."""
        hidden = [encode(one, **options).last_hidden_state for one in input_features.split(1)]
        joined: Any = torch.cat(hidden)
        return BaseModelOutput(last_hidden_state=joined)

    def attend(
        layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
    ) -> Any:
        if layer.is_causal or mask is not None:
            return usual(layer, query, key, value, mask, **options)
        return attend_to_sound(query * options["scaling"], key, value).transpose(1, 2), None

    whisper.model.encoder.forward = encode_in_turn
    if whisper.dtype == torch.bfloat16:
        AttentionInterface.register(_ATTENTION, attend)
        AttentionMaskInterface.register(_ATTENTION, AttentionMaskInterface()["sdpa"])
        whisper.set_attn_implementation(_ATTENTION)


def attend_to_sound(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Unmasked attention [B, heads, rows, width], as plain products.

    Those run in bfloat16 hardware, which torch's fused kernel does not do on every CPU.
    """
    if query.shape[2] < key.shape[2]:  # text, whose scores are few
        return (query @ key.mT).softmax(dim=-1) @ value
    # Softmax ignores what all keys share, and without it the scores lose less to rounding.
    key = key - key.mean(dim=2, keepdim=True)
    heads = zip(query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True)
    return torch.stack([(q @ k.T).softmax(dim=-1) @ v for q, k, v in heads]).view(query.shape)
