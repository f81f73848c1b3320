"""An exported graph's files. Nothing here imports torch.

Each large tensor has a file that is named by its contents, which ONNX Runtime maps. So a model may
pass protobuf's 2 GB, its programs and its voices store what they share once, and a table takes
memory only for the rows that are read.
"""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from timbrel.storage import atomic

if TYPE_CHECKING:
    import onnx_ir as ir

SMALLEST_FILE = 1 << 18  # bytes
_LOCATION = re.compile(rb"weights/[0-9a-f]{32}")


def save_graph(model: "ir.Model", path: Path) -> None:
    import onnx
    import onnx_ir as ir

    for name, value in model.graph.initializers.items():
        if (tensor := value.const_value) is None or tensor.nbytes < SMALLEST_FILE:
            continue
        contents = np.ascontiguousarray(tensor.numpy()).data
        location = f"weights/{hashlib.sha256(contents).hexdigest()[:32]}"
        if not (file := path.parent / location).is_file():
            with atomic(file) as partial:
                partial.write_bytes(contents)
        shape = ir.Shape(tensor.shape.numpy())
        value.const_value = ir.ExternalTensor(
            location, 0, tensor.nbytes, tensor.dtype, shape=shape, name=name
        )
    onnx.save(ir.to_proto(model), path)


def files_of(path: Path) -> set[Path]:
    """The graph and its tensors. Parsing the graph for their names would slow every start."""
    return {path, *(path.parent / name.decode() for name in _LOCATION.findall(path.read_bytes()))}


def is_whole(path: Path) -> bool:
    return path.is_file() and all(file.is_file() for file in files_of(path))
