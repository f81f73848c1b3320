"""The processes that torchrun started, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from timbrel.nn.devices import choose_device

# The others wait for the slowest share of the work. If a process dies, they are told at once.
_PATIENCE = timedelta(days=14)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def owns(self, number: int) -> bool:
        return number % self.size == self.rank

    def wait(self) -> None:
        self.as_leader_says(True)

    def as_leader_says(self, answer: bool) -> bool:
        """Wait for everyone, and return the leader's `answer`."""
        if self.size == 1:
            return answer
        votes = torch.tensor(int(answer and self.leads))
        if "gloo" not in distributed.get_backend_config():
            votes = votes.cuda()
        distributed.all_reduce(votes)
        return bool(votes)

    def device(self, name: str | None) -> torch.device:
        device = choose_device(name)
        if device.type == "cuda" and device.index is None and self.size > 1:
            local_rank = int(os.environ.get("LOCAL_RANK", self.rank))
            return torch.device("cuda", local_rank % torch.cuda.device_count())
        return device


@contextmanager
def join_team() -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team()
        return
    is_ours = not distributed.is_initialized()
    if is_ours:
        distributed.init_process_group("gloo", timeout=_PATIENCE)
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        if is_ours:
            distributed.destroy_process_group()
