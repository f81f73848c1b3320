"""Rewriting an exported graph for ONNX Runtime's fastest CPU kernels.

Matrices get 8 bits with a scale per output, and activations 8 bits with a scale per row. Integer
sums are exact, so a row's result is the same to the bit whatever shares its batch. Neither a scale
per tensor nor the `MatMulNBits` operator has that property.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxscript.optimizer import fold_constants

SMALLEST_MATRIX = 60_000  # weights; below this, rounding the activations costs more than it saves


class _Rewriter:
    def __init__(self, graph: ir.Graph, part: str, signed: bool) -> None:
        self._graph, self._part, self._signed = graph, part, signed
        self._constants: dict[int, ir.Value] = {}
        self._rounded: dict[ir.Value, tuple[ir.Value, ir.Value]] = {}
        self._added: list[ir.Node] = []

    def rewrite(self, node: ir.Node) -> None:
        x, *others = (value for value in node.inputs if value is not None)
        if node.op_type == "Elu":  # its own kernel is several times slower than these four
            below = self._op("Exp", self._op("Min", x, self._constant(np.float32(0))))
            result = self._op("Max", x, self._op("Sub", below, self._constant(np.float32(1))))
        elif self._part not in node.metadata_props.get("namespace", ""):
            return
        elif (weight := _weight_of(node)) is not None and weight.size >= SMALLEST_MATRIX:
            result = self._product(x, weight, bias=others[1:])
        else:
            return
        ir.convenience.replace_nodes_and_values(
            self._graph, node, [node], self._added, node.outputs, [result]
        )
        self._added = []

    def _product(
        self, x: ir.Value, weight: NDArray[np.float32], bias: Sequence[ir.Value]
    ) -> ir.Value:
        step, zero = self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))
        if x not in self._rounded:  # layers that read the same rows share their rounding
            peak = self._op(
                "ReduceMax", self._op("Abs", x), self._constant(np.array([-1], np.int64))
            )
            # A row of zeros rounds to nonsense here, which its peak of 0 then cancels.
            self._rounded[x] = (
                self._op("QuantizeLinear", self._op("Div", x, peak), step, zero),
                peak,
            )
        rounded, peak = self._rounded[x]
        scales = np.maximum(np.abs(weight).max(axis=0), np.float32(1e-12)) / 127
        codes = np.rint(weight / scales)
        stored = codes.astype(np.int8) if self._signed else (codes + 128).astype(np.uint8)
        zeros = (
            [zero] if self._signed else [zero, self._constant(np.full(len(scales), 128, np.uint8))]
        )
        operands = (rounded, self._constant(stored), step, self._constant(scales), *zeros)
        product = self._op(
            "Mul", self._op("MatMulIntegerToFloat", *operands, domain="com.microsoft"), peak
        )
        return self._op("Add", product, *bias) if bias else product

    def _op(self, kind: str, *inputs: ir.Value, domain: str = "") -> ir.Value:
        self._added.append(ir.node(kind, inputs, domain=domain))
        return self._added[-1].outputs[0]

    def _constant(self, values: ArrayLike) -> ir.Value:
        """Stored once, however many nodes use it."""
        array = np.asarray(values, order="C")
        key = hash((array.shape, array.dtype, array.tobytes()))
        if key not in self._constants:
            name = f"constant{len(self._constants)}"
            self._constants[key] = ir.val(name, const_value=ir.tensor(array, name=name))
            self._graph.register_initializer(self._constants[key])
        return self._constants[key]


def quantise(model: ir.Model, part: str, signed: bool) -> None:
    """Round the matrices of the modules whose path contains `part`, to signed or unsigned bytes."""
    # Transposed and sliced weights become constants of their own.
    fold_constants(
        model,
        output_size_limit=2**31,
        should_fold=lambda node: node.op_type in ("Transpose", "Gather"),
    )
    model.graph.opset_imports["com.microsoft"] = 1
    rewriter = _Rewriter(model.graph, part, signed)
    for node in list(model.graph):
        if node.inputs:
            rewriter.rewrite(node)
    RemoveUnusedNodesPass()(model)


def _weight_of(node: ir.Node) -> NDArray[np.float32] | None:
    """The matrix [inputs, outputs] of a linear layer, if `node` is one."""
    if node.op_type not in ("MatMul", "Gemm") or (weight := node.inputs[1]) is None:
        return None
    if weight.const_value is None or len(weight.const_value.shape) != 2:
        return None
    matrix = weight.const_value.numpy()
    return matrix.T if node.attributes.get_int("transB", 0) else matrix
