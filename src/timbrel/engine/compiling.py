"""Fusing the small operations of a step with `torch.compile`, for a CUDA graph to capture.

A whole step would take many minutes to compile, so only the parts that repeat are: a layer and a
draw. All layers of one kind then share their kernels.
"""

import copy
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from timbrel.engine.sampling import Sampler
from timbrel.models.heads.masked import MaskedHead
from timbrel.models.network import Network
from timbrel.nn.attention import Attention, use_plain_attention
from timbrel.nn.geometry import Placement
from timbrel.nn.state import CallState, State
from timbrel.nn.transformer import Layer

# With this, one stream's matrix products become reductions, which fuse with their neighbours.
OPTIONS = {"coordinate_descent_tuning": True}
# Layers of every kind, size and model count as versions of one function.
TRACING = {"recompile_limit": 128, "specialize_float": True}


def compile_for_steps(model: Network) -> Network:
    """A twin that shares the model's weights. Each part compiles when it is first called."""
    tensors = (*model.parameters(), *model.buffers())
    twin: Any = copy.deepcopy(model, {id(tensor): tensor for tensor in tensors})
    use_plain_attention(twin)
    if two_way := isinstance(twin.head, MaskedHead):  # Its passes are alike, and short.
        cast(Any, twin.head).logits = _compiled(twin.head.logits)
    for layer in (twin.backbone if two_way else twin).modules():
        if isinstance(layer, Layer):
            cast(Any, layer).forward = _SharedLayer(layer)
    sample, every = twin.head.sample, _compiled(Sampler.every)
    twin.head.sample = lambda hidden, draw, *rest: sample(hidden, _FusedSampler(draw, every), *rest)
    return cast(Network, twin)


def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    compiled = torch.compile(function, fullgraph=True, options=dict(OPTIONS))

    def call(*arguments: Any) -> Tensor:
        with torch._dynamo.config.patch(TRACING):
            return compiled(*arguments)

    return call


class _SharedLayer:
    """The names of a layer's state hold its number, for which each would be compiled anew."""

    def __init__(self, layer: Layer) -> None:
        self._layer, self._forward, mixer = layer, _compiled(Layer.forward), layer.mixer
        if isinstance(mixer, Attention):
            self._names = {"key": mixer.key_ring, "value": mixer.value_ring}
            mixer.key_ring, mixer.value_ring = self._names
        else:
            self._names, mixer.scope = {"conv.history": f"{mixer.scope}.history"}, "conv"

    def __call__(self, x: Tensor, placement: Placement, state: State) -> Tensor:
        own = CallState() if isinstance(state, CallState) else State()
        cast(dict[str, Any], own.arrays).update(
            {shared: state.read(name) for shared, name in self._names.items()}
        )
        x = self._forward(self._layer, x, placement, own)
        for shared, name in self._names.items():
            state.write(name, own.updates[shared])
        return x


class _FusedSampler(Sampler):
    def __init__(self, plain: Sampler, every: Callable[..., Tensor]) -> None:
        vars(self).update(vars(plain))
        self._plain, self._every = plain, every

    def __call__(self, codebook: int, logits: Tensor) -> Tensor:
        """As a frame of one codebook, since each number would be compiled anew."""
        alone, own = copy.copy(self._plain), slice(codebook, codebook + 1)
        alone._uniforms, alone._recent = self._uniforms[:, own], self._recent[:, own]
        return self._every(alone, logits[:, None])[:, 0]

    def every(self, logits: Tensor) -> Tensor:
        return self._every(self._plain, logits)
