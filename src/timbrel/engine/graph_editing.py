"""Reading the constants of an exported graph, and putting new nodes in place of old ones."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray


class Editor:
    def __init__(self, graph: ir.Graph, prefix: str = "constant") -> None:
        self._graph, self._prefix = graph, prefix
        self._constants: dict[Hashable, ir.Value] = {}
        self._added: list[ir.Node] = []

    def op(self, kind: str, *inputs: ir.Value, domain: str = "") -> ir.Value:
        self._added.append(ir.node(kind, inputs, domain=domain))
        return self._added[-1].outputs[0]

    def split(self, x: ir.Value, sizes: Sequence[int]) -> Sequence[ir.Value]:
        """Along the last axis."""
        if len(sizes) == 1:
            return [x]
        inputs = x, self.constant(np.array(sizes, np.int64))
        self._added.append(ir.node("Split", inputs, {"axis": -1}, num_outputs=len(sizes)))
        return self._added[-1].outputs

    def constant(self, values: ArrayLike) -> ir.Value:
        """Stored once, however many nodes use it."""
        array = np.asarray(values, order="C")
        key = array.shape, array.dtype, hash(array.tobytes())
        if key not in self._constants:
            name = f"{self._prefix}{len(self._constants)}"
            self._constants[key] = ir.val(name, const_value=ir.tensor(array, name=name))
            self._graph.register_initializer(self._constants[key])
        return self._constants[key]

    def replace(self, old: Sequence[ir.Node], results: Sequence[ir.Value]) -> None:
        """Put the nodes made since the last call where the first of `old` stands."""
        for node in self._added:
            node.metadata_props.update(old[0].metadata_props)
        outputs = [node.outputs[0] for node in old]
        ir.convenience.replace_nodes_and_values(
            self._graph, old[0], old, self._added, outputs, results
        )
        self._added = []


def constant_in(value: ir.Value | None) -> NDArray[Any] | None:
    """A view of the weights that `value` holds, perhaps transposed or picked from a stack."""
    if value is None:
        return None
    if (node := value.producer()) is None or node.op_type == "Constant":
        tensor = ir.convenience.get_const_tensor(value)
        return None if tensor is None else tensor.numpy()
    if node.op_type not in ("Transpose", "Gather"):
        return None
    whole, *places = map(constant_in, node.inputs)
    if whole is None:
        return None
    if not places:
        return whole.transpose(node.attributes.get_ints("perm"))
    if places[0] is None or places[0].ndim or node.attributes.get_int("axis", 0):
        return None
    picked: NDArray[Any] = whole[int(places[0])]
    return picked
