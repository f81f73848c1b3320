"""Rewriting an exported graph for ONNX Runtime's fastest CPU kernels.

Matrices get 8 bits with a scale per output, and activations 8 bits with a scale per row. Integer
sums are exact, so a row's result is the same to the bit whatever shares its batch. Neither a scale
per tensor nor the `MatMulNBits` operator has that property.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxscript.optimizer import fold_constants

from timbrel.engine.graph_editing import Editor, constant_in

Matrix = NDArray[np.float32]  # [inputs, outputs]
SMALLEST_MATRIX = 60_000  # weights; below this, rounding the activations costs more than it saves
SMALLEST_SPREAD = 1_000_000  # weights; in a speech model, the same for spreading outliers
FEWEST_SPREAD_OUTPUTS = 512  # Spreading is in float32, and would outweigh a narrower product.
BLOCK = 64  # channels that are mixed


@dataclass
class _Rounded:
    """One product's constants."""

    codes: ir.Value
    scales: ir.Value
    zeros: list[ir.Value]
    spread: tuple[ir.Value, ir.Value, ir.Value] | None  # gains, the shape of blocks, their mixer


class _Rewriter:
    def __init__(self, graph: ir.Graph, part: str, signed: bool) -> None:
        self._edit, self._part, self._signed = Editor(graph), part, signed
        self._rounded: dict[Hashable, _Rounded] = {}

    def rewrite_elu(self, node: ir.Node) -> None:
        """Its own kernel is several times slower than these four."""
        op, (x,) = self._edit.op, node.inputs
        assert x is not None
        lowest, zero, one = (self._edit.constant(np.float32(n)) for n in (-80, 0, 1))
        below = op("Sub", op("Exp", op("Clip", x, lowest, zero)), one)
        self._edit.replace([node], [op("Max", x, below)])

    def matrix_of(self, node: ir.Node) -> Matrix | None:
        """If `node` is a linear layer that is worth rounding."""
        if node.op_type not in ("MatMul", "Gemm"):
            return None
        matrix = constant_in(node.inputs[1])
        if matrix is None or matrix.ndim != 2 or matrix.size < SMALLEST_MATRIX:
            return None
        if self._part not in node.metadata_props.get("namespace", ""):
            return None
        return matrix.T if node.attributes.get_int("transB", 0) else matrix

    def rewrite_products(self, layers: dict[ir.Node, Matrix]) -> None:
        """Layers that read the same rows become one product."""
        op, constant, x = self._edit.op, self._edit.constant, next(iter(layers)).inputs[0]
        assert x is not None
        # A depth decoder uses the same matrices at each of its steps.
        key = tuple((m.ctypes.data, m.shape, m.strides) for m in layers.values())
        if key not in self._rounded:
            self._rounded[key] = self._round(np.concatenate([*layers.values()], axis=1))
        weights = self._rounded[key]
        if weights.spread:
            gains, shape, mixer = weights.spread
            blocks = op("Reshape", op("Mul", x, gains), shape)
            x = op("Reshape", op("MatMul", blocks, mixer), op("Shape", x))
        peak = op("ReduceMax", op("Abs", x), constant(np.array([-1], np.int64)))
        # A row of zeros rounds to nonsense here, which its peak of 0 then cancels.
        codes = op(
            "QuantizeLinear", op("Div", x, peak), constant(np.float32(1 / 127)), weights.zeros[0]
        )
        operands = (codes, weights.codes, constant(np.float32(1 / 127)), weights.scales)
        product = op("MatMulIntegerToFloat", *operands, *weights.zeros, domain="com.microsoft")
        parts = self._edit.split(op("Mul", product, peak), [m.shape[1] for m in layers.values()])
        results = [
            op("Add", part, bias) if (bias := [*node.inputs, None][2]) else part
            for node, part in zip(layers, parts, strict=True)
        ]
        self._edit.replace([*layers], results)

    def _round(self, matrix: Matrix) -> _Rounded:
        constant, spread = self._edit.constant, None
        worthwhile = self._part or matrix.size >= SMALLEST_SPREAD
        if worthwhile and matrix.shape[1] >= FEWEST_SPREAD_OUTPUTS:
            matrix, gains, mixer = spread_outliers(matrix)
            spread = constant(gains), constant(np.array([-1, len(mixer)])), constant(mixer)
        scales = np.maximum(np.abs(matrix).max(axis=0), np.float32(1e-12)) / 127
        codes, zeros = np.rint(matrix / scales), [constant(np.uint8(128))]
        if self._signed:
            return _Rounded(constant(codes.astype(np.int8)), constant(scales), zeros, spread)
        zeros.append(constant(np.full(len(scales), 128, np.uint8)))
        return _Rounded(constant((codes + 128).astype(np.uint8)), constant(scales), zeros, spread)


def spread_outliers(matrix: Matrix) -> tuple[Matrix, NDArray[np.float32], Matrix]:
    """The same layer in a form that rounds better, with the gains and mixer for its inputs.

    One loud channel leaves few levels for the others. So each input takes on the square root of its
    weights' size, and a Hadamard matrix, which is its own inverse, mixes blocks of channels. Random
    signs keep an offset that all channels share from piling up in one.
    """
    inputs, outputs = matrix.shape
    mixer = np.ones((1, 1), np.float32)
    while len(mixer) < math.gcd(inputs, BLOCK):
        mixer = np.block([[mixer, mixer], [mixer, -mixer]]) * np.float32(0.5**0.5)
    sizes = np.linalg.norm(matrix, axis=1)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), inputs)
    gains = np.sqrt(np.maximum(sizes, sizes.mean() / 20 + 1e-12)) * signs
    blocks = (matrix / gains[:, None]).reshape(-1, len(mixer), outputs)
    return (mixer @ blocks).reshape(inputs, outputs), gains, mixer


def quantise(model: ir.Model, part: str, signed: bool) -> None:
    """Round the matrices of the modules whose path contains `part`, to signed or unsigned bytes."""
    model.graph.opset_imports["com.microsoft"] = 1
    rewriter = _Rewriter(model.graph, part, signed)
    readers: dict[ir.Value | None, dict[ir.Node, Matrix]] = {}
    for node in list(model.graph):
        if node.op_type == "Elu":
            rewriter.rewrite_elu(node)
        elif (matrix := rewriter.matrix_of(node)) is not None:
            readers.setdefault(node.inputs[0], {})[node] = matrix
    for layers in readers.values():
        rewriter.rewrite_products(layers)
    RemoveUnusedNodesPass()(model)
    # The transposed and sliced weights that are left become constants of their own.
    fold_constants(
        model,
        output_size_limit=2**31,
        should_fold=lambda node: node.op_type in ("Transpose", "Gather"),
    )
    RemoveUnusedNodesPass()(model)
