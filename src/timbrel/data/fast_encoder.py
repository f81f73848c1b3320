"""Mimi's encoder, rearranged for a CPU's caches. It computes the same, to within rounding."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from timbrel.codecs.base import Codec
from timbrel.codecs.mimi import Chain, Elu, Mimi
from timbrel.data.decoding import load_fast_codec
from timbrel.data.packed_matrix import PackedLinear, can_pack
from timbrel.nn.state import State

_EARLY_LAYERS = 7  # to the end of the second downsampling, past which activations are small
_BLOCK_FRAMES = 4  # a megabyte of activations
_CHUNK_FRAMES = 128  # most clips are one
_LOOK_UPS = 1 << 17  # at a time, as NumPy first widens each index to eight bytes


def load_encoder(name: str, device: torch.device) -> Codec:
    """The codec, set up for encoding many clips."""
    codec = load_fast_codec(name, device)
    if device.type == "cpu" and isinstance(codec, Mimi):
        rearrange(codec)
    return codec


def rearrange(mimi: Mimi) -> None:
    """Early layers have long inputs and few weights, so they take short blocks. Later ones have
    the opposite, and take long chunks."""
    if mimi.upsample.dtype == torch.bfloat16:
        for name in [n for n, layer in mimi.encoder.named_modules() if isinstance(layer, Elu)]:
            mimi.encoder.set_submodule(name, _EluByTable())
    layers, rows = list(mimi.encoder.layers), _BLOCK_FRAMES * mimi.spec.frame_samples
    mimi.encoder = Chain(_InBlocks(layers[:_EARLY_LAYERS], rows), *layers[_EARLY_LAYERS:])
    mimi.chunk_frames = _CHUNK_FRAMES
    if can_pack():
        _pack(mimi)


def _pack(mimi: Mimi) -> None:
    """The large matrices, and the codebooks as they are first searched."""
    strided = [part for part in mimi.encoder.modules() if getattr(part, "down", 1) > 1]
    for owner in (*strided, mimi.encoder_transformer):
        for name, layer in list(owner.named_modules()):
            if isinstance(layer, nn.Linear):
                owner.set_submodule(name, PackedLinear(layer.weight, layer.bias))
    codebooks = mimi.codebooks

    @cache
    def scorer(index: int) -> PackedLinear:
        return PackedLinear(codebooks[index], -codebooks[index].square().sum(dim=-1) / 2)

    def nearest(vectors: Tensor, index: int) -> Tensor:
        return torch.max(scorer(index)(vectors), dim=-1).indices

    mimi._nearest = nearest  # type: ignore[method-assign]


class _InBlocks(Chain):
    """Takes `rows` of its input at a time through all its layers."""

    def __init__(self, layers: Iterable[nn.Module], rows: int) -> None:
        super().__init__(*layers)
        self._rows = rows

    def forward(self, x: Tensor, state: State) -> Tensor:
        """[B, T, channels] -> [B, fewer, more channels]."""
        own = {name: value for name, value in state.arrays.items() if name.startswith(state.prefix)}
        running = State(own, own, state.prefix)  # each block reads what the last one wrote
        blocks = [Chain.forward(self, block, running) for block in x.split(self._rows, dim=1)]
        state.updates.update(own)
        return torch.cat(blocks, dim=1)


class _EluByTable(nn.Module):
    """bfloat16 has so few values that looking one up is twice as fast as an exponential."""

    def forward(self, x: Tensor, state: State) -> Tensor:
        bits = x.view(torch.uint16).numpy().ravel()
        found = np.empty_like(bits)
        for start in range(0, len(bits), _LOOK_UPS):
            part = slice(start, start + _LOOK_UPS)
            _elu_table().take(bits[part], out=found[part], mode="wrap")  # which is unbuffered
        return torch.from_numpy(found).view(torch.bfloat16).view(x.shape)


@cache
def _elu_table() -> NDArray[np.uint16]:
    every_value = torch.arange(1 << 16).to(torch.uint16).view(torch.bfloat16)
    return functional.elu(every_value).view(torch.uint16).numpy()
