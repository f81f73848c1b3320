"""The processes that torchrun started, and how they agree. One process alone works the same."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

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
        """Whether this is the process that writes shared files and reports."""
        return self.rank == 0

    def owns(self, number: int) -> bool:
        """Whether the numbered piece of work falls to this rank."""
        return number % self.count == self.rank

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)

    def as_leader_says(self, answer: bool) -> bool:
        return self.gather(answer)[0]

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
def join_ranks(device_name: str | None, patience: timedelta | None = None) -> Iterator[Ranks]:
    """`patience` is how long a rank waits for the others. If one dies, they are told at once."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(0, 1, device)
        return
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:  # Agreeing on the CPU never makes a GPU wait.
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=patience)
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        if ours:
            distributed.destroy_process_group()
