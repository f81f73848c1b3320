"""Counting what the engine's programs ask of a device. It works on the meta device too."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from timbrel.engine.stream import CHUNK_FRAMES
from timbrel.engine.torch_backend import TorchBackend
from timbrel.nn.state import allocate

aten = torch.ops.aten


class Census(TorchDispatchMode):
    """Of the matrix products with weights. A weight counts each time that it is read."""

    weight_bytes = arithmetic = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation.overloadpacket in (aten.mm, aten.addmm, aten.bmm):
            right = args[-1]
            if isinstance(right if right._base is None else right._base, torch.nn.Parameter):
                self.weight_bytes += right.shape[-2:].numel() * right.itemsize
                self.arithmetic += 2 * result.numel() * right.shape[-2]
        return result


def frame_costs(backend: TorchBackend, draws: int) -> tuple[float, float]:
    """The bytes of weights and the operations in one stream's frame, codec included."""
    step, decode = (allocate(backend.layouts[p], 1, 64, backend.zeros) for p in ("step", "decode"))
    step |= {
        "uniforms": backend.zeros([1, draws], "float32"),
        "ranks": backend.zeros([1], "float32"),
        "ending": backend.zeros([1], "int64"),
    }
    frames = CHUNK_FRAMES[-1]
    with Census() as model:
        latent = backend.run("step", step)["latent"]
    with Census() as codec:
        backend.run("decode", decode | {"latent": latent[:, None].repeat(1, frames, 1)})
    return (
        model.weight_bytes + codec.weight_bytes / frames,
        model.arithmetic + codec.arithmetic / frames,
    )
