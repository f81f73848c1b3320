"""A stand-in for CUDA graphs on any device, as strict as they are."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from timbrel.engine.cuda_graphs import Recorder

aten = torch.ops.aten
# These read a value on the host, or make a tensor from the host's values.
UNCAPTURABLE = (aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.lift_fresh)
INDEXING = (aten.index, aten.index_put, aten.index_put_)


class Tape(TorchDispatchMode):
    """The operations of some work. As in a capture, its writes in place do not happen yet."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kind, kwargs = operation.overloadpacket, kwargs or {}
        assert kind not in UNCAPTURABLE, f"{operation} cannot be captured"
        if kind in INDEXING:
            assert all(i is None or i.dtype != torch.bool for i in args[1]), "a mask needs a count"
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        result = args[0] if operation._schema.is_mutable else operation(*args, **kwargs)
        self.operations.append((operation, args, kwargs, result))
        return result

    def devices(self):
        """Of all tensors but plain numbers, which a kernel takes by value."""
        leaves = tree_leaves([parts[1:] for parts in self.operations])
        return {leaf.device.type for leaf in leaves if torch.is_tensor(leaf) and leaf.dim()}


class TapeRecorder(Recorder):
    """A replay runs none of the work's Python, and reads and writes the tensors of the capture."""

    def __init__(self):
        self.tapes = []

    def record(self, work):
        with Tape() as tape:
            outputs = work()
        self.tapes.append(tape)

        @torch.no_grad()
        def replay():
            for operation, args, kwargs, result in tape.operations:
                fresh = operation(*args, **kwargs)
                pairs = (
                    [(result, fresh)] if torch.is_tensor(fresh) else zip(result, fresh, strict=True)
                )
                for old, new in pairs:
                    old.copy_(new)
            return outputs

        return replay
