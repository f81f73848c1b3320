"""The processes of one run under torchrun, and how they agree. One process alone is the same."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed
from torch.distributed.tensor import DTensor, distribute_tensor

from timbrel.errors import TimbrelError
from timbrel.nn.devices import choose_device

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int
    count: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes files and reports."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all ranks at the end, and raise any rank's `TimbrelError` on all of them."""
        failure = None
        try:
            yield
        except TimbrelError as error:
            failure = str(error)
        if message := next(filter(None, self.gather(failure)), None):
            raise TimbrelError(message)


@contextmanager
def join_ranks(device_name: str | None) -> Iterator[Ranks]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(0, 1, device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        if ours:
            distributed.destroy_process_group()


def whole(tensor: Tensor) -> Tensor:
    """All of a tensor that FSDP may have sharded. Every rank must call this."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def shard_like(tensor: Tensor, parameter: Tensor) -> Tensor:
    """This rank's part of `tensor`, placed as `parameter` is."""
    tensor = tensor.to(parameter.device, parameter.dtype)
    if isinstance(parameter, DTensor):
        return distribute_tensor(
            tensor.contiguous(), parameter.device_mesh, parameter.placements, src_data_rank=None
        )
    return tensor
