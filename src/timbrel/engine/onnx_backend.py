"""The CPU path: exported programs under ONNX Runtime, with no need to import torch."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from timbrel.engine.backend import Backend, Program
from timbrel.engine.graph_files import files_of
from timbrel.engine.slots import CAPACITY_STEP
from timbrel.nn.state import RING, Arrays

PROVIDERS = ["CPUExecutionProvider"]
# Below this size, a program is many small operations, and threads do more on a program each.
LANE_BYTES = 150e6
# A graph of one `MatMulInteger`, with the inputs a (uint8) and b (int8) and the output y.
_PROBE = bytes.fromhex(
    "08073a3e0a180a01610a0162120179220d4d61744d756c496e74656765721201675a090a01611204"
    "0a0208025a090a016212040a02080362090a017912040a02080642040a00100a"
)


def signed_products_are_exact() -> bool:
    """On x86 CPUs without VNNI, ONNX Runtime's signed kernel saturates at 16 bits."""
    session = onnxruntime.InferenceSession(_PROBE, _options(1), providers=PROVIDERS)
    extremes = {"a": np.full((4, 64), 255, np.uint8), "b": np.full((64, 16), 127, np.int8)}
    return bool((session.run(None, extremes)[0] == 64 * 255 * 127).all())


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Each graph has its own threads, which must leave the cores to the next graph's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class _Graph:
    def __init__(self, path: Path, threads: int) -> None:
        self._session = onnxruntime.InferenceSession(path, _options(threads), providers=PROVIDERS)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._names = [name.removeprefix("out.") for name in self._outputs]
        self.layout = json.loads(self._session.get_modelmeta().custom_metadata_map["layout"])

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._names, self._session.run(self._outputs, inputs), strict=True))


_LOADED: WeakValueDictionary[tuple[Path, int], _Graph] = WeakValueDictionary()


def _graph(path: Path, threads: int) -> _Graph:
    """Voices that are loaded together share their codec and their base."""
    graph = _LOADED[path, threads] = _LOADED.get((path, threads)) or _Graph(path, threads)
    return graph


def _without_empty_rows(inputs: Arrays) -> Arrays:
    """Each ring only as far as it is filled. A codec's attention costs more than this copy."""
    kept = dict(inputs)
    for name, array in inputs.items():
        scope, is_ring, _ = name.partition(RING)
        if is_ring:
            steps = max(1, -(-int(inputs[scope + "count"].max()) // CAPACITY_STEP))
            kept[name] = array[:, :, : steps * CAPACITY_STEP]
    return kept


class OnnxBackend(Backend):
    batch_slots, batches_exactly = 16, True

    def __init__(self, paths: Mapping[Program, Path], threads: int) -> None:
        files = {file for path in paths.values() for file in files_of(path)}
        small = sum(file.stat().st_size for file in files) < LANE_BYTES
        self.lanes = threads if small and "decode" in paths else 1
        with ThreadPoolExecutor(self.lanes) as pool:
            graphs = pool.map(partial(_graph, threads=threads // self.lanes), paths.values())
        self._graphs = dict(zip(paths, graphs, strict=True))
        self.layouts = {program: graph.layout for program, graph in self._graphs.items()}

    def run(self, program: Program, inputs: Arrays) -> Arrays:
        return self._graphs[program](_without_empty_rows(inputs) if program == "decode" else inputs)

    def zeros(self, shape: list[int], dtype: str) -> NDArray[Any]:
        return np.zeros(shape, dtype)

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def get(self, array: NDArray[Any]) -> NDArray[Any]:
        return array
