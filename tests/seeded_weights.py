"""Random tensors that depend on their names alone, so that recorded outputs need no weights."""

import math
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file


def noise(name, *shape):
    # Unlike NumPy's newer generators, RandomState promises the same numbers in every release.
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.from_numpy(values.astype(np.float32))


def seeded_weight(name, shape):
    """Matrices keep the size of what they multiply; norms and scales lie around 1."""
    values = noise(name, *shape)
    if len(shape) > 1:
        return values / math.sqrt(math.prod(shape[1:]))
    return 0.3 * values + (not name.endswith("bias"))


def seeded_like(tensors):
    return {name: seeded_weight(name, tensor.shape) for name, tensor in tensors.items()}


def recorded(name):
    return load_file(Path(__file__).parent / "data" / "recorded" / f"{name}.safetensors")
