"""A model as it is trained: precision, attention kernel, compilation and parallelism."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from timbrel.errors import TimbrelError
from timbrel.models.network import Batch, Network
from timbrel.models.rows import Lesson
from timbrel.nn.attention import use_plain_attention
from timbrel.nn.devices import fast_dtype, is_out_of_memory
from timbrel.nn.ranks import Ranks
from timbrel.nn.transformer import Transformer
from timbrel.training.config import Machine
from timbrel.training.packing import pack

KERNELS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "math": SDPBackend.MATH,
}
# Packed lessons need a mask, which CUDA's flash kernel does not take.
DEVICE_KERNELS = {"cpu": ("flash", "math"), "cuda": ("efficient", "cudnn", "math")}
# cuDNN builds a plan for each new shape, and the shapes of pieces keep changing.
AUTO_KERNELS = {"cpu": ["flash", "math"], "cuda": ["efficient", "math"]}
PLAIN_ATTENTION_ROWS = 512  # up to here, a CPU's flash kernel is slower in bfloat16
STEPS_THAT_REPAY_COMPILING = 1000


class Learner:
    def __init__(
        self, model: Network, machine: Machine, ranks: Ranks, steps: int, filler: Lesson
    ) -> None:
        """`filler` is any short lesson. It runs with no weight where a rank must keep in step."""
        self.dtype = fast_dtype(ranks.device) if machine.precision == "auto" else torch.float32
        model.narrow_frozen_weights(self.dtype)
        self.model, self.ranks = model.to(ranks.device).train(), ranks
        self.sharded = ranks.count > 1 and machine.parallel == "fsdp"
        self.piece_rows = machine.piece_rows
        self._filler = pack([filler], 0, np.random.default_rng(0))[0][0]
        if machine.attention not in ("auto", *DEVICE_KERNELS[ranks.device.type]):
            raise TimbrelError(
                f"Attention {machine.attention!r} cannot train on {ranks.device.type}. "
                f"Choose from: auto, {', '.join(DEVICE_KERNELS[ranks.device.type])}."
            )
        names = (
            AUTO_KERNELS[ranks.device.type] if machine.attention == "auto" else [machine.attention]
        )
        self._kernels = [KERNELS[name] for name in names]
        # A head that scores in parts has little memory to save.
        for module in (model.backbone if model.head.scores_in_parts else model).modules():
            if isinstance(module, Transformer):
                module.recompute_layers = machine.checkpoint_activations
        self._replicas = None
        if self.sharded:
            mesh = init_device_mesh(ranks.device.type, (ranks.count,))
            for module in (*model.backbone.layers, model):
                fully_shard(module, mesh=mesh)
        elif ranks.count > 1:
            self._replicas = DistributedDataParallel(model)

        self.compiled = machine.compile
        if self.compiled is None:  # torch's compiler needs a C++ compiler, which users may lack
            self.compiled = (
                steps >= STEPS_THAT_REPAY_COMPILING
                and not self.sharded
                and bool(shutil.which("g++"))
            )
        if ranks.device.type == "cpu" and machine.attention == "auto":
            use_plain_attention(model, 0 if self.compiled else PLAIN_ATTENTION_ROWS)
        self._stance = "default"
        self._train_forward: Callable[[Batch], dict[str, Tensor]] = model
        if self.compiled:
            self._train_forward = _compile(model)

    @contextmanager
    def computing(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(
                torch.autocast(self.ranks.device.type, torch.bfloat16, self.dtype == torch.bfloat16)
            )
            if self.compiled:
                stack.enter_context(torch.compiler.set_stance(self._stance))
            stack.enter_context(sdpa_kernel(self._kernels))
            yield

    def run(self, pieces: list[Batch], weight: float | None) -> list[dict[str, Tensor]]:
        """Each piece's losses. With `weight`, their weighted gradients are accumulated."""
        if self.model.training != (weight is not None):
            self.model.train(weight is not None)
        forward = self.model if weight is None else self._train_forward
        # FSDP's passes are collective, so every rank makes the same number.
        fillers = max(self.ranks.gather(len(pieces))) - len(pieces) if self.sharded else 0
        results = []
        for batch in pieces + [self._filler] * fillers:
            with self.computing(), torch.set_grad_enabled(weight is not None):
                losses = forward(batch.to(self.ranks.device))
            if weight is not None:
                (
                    losses["loss"] * (0.0 if batch is self._filler else weight * self.ranks.count)
                ).backward()
            results.append({name: value.detach() for name, value in losses.items()})
        return results[: len(pieces)]

    def warm_up_on(self, batches: Iterable[list[Lesson]]) -> None:
        for lessons in batches:
            pieces = pack(lessons, self.piece_rows, np.random.default_rng(0))
            self.warm_up([batch for batch, _ in pieces])

    def warm_up(self, pieces: list[Batch]) -> None:
        """Compile for these shapes. Later pieces that need other kernels run uncompiled."""
        self._stance = "default"
        try:
            self.run(pieces, 0.0)
        except RuntimeError as error:
            if not is_out_of_memory(error):  # which the first update will meet again, and handle
                raise
        self._stance = "eager_on_recompile"

    def average_gradients(self) -> None:
        """Under DDP, ranks first accumulate alone, so that one can fail and hang no other."""
        if self._replicas:
            with self.computing():
                losses = self._replicas(self._filler.to(self.ranks.device))
            (losses["loss"] * 0.0).backward()


def _compile(model: Network) -> Callable[[Batch], dict[str, Tensor]]:
    """One graph for every batch: only the axes that count lines, rows and targets are symbolic."""
    compiled = torch.compile(model)

    def forward(batch: Batch) -> dict[str, Tensor]:
        for tensor in batch:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        for tensor in (batch.ids, batch.positions, batch.lesson, batch.two_way):
            torch._dynamo.maybe_mark_dynamic(tensor, 1)
        losses: dict[str, Tensor] = compiled(batch)
        return losses

    return forward
