"""Streaming state as a value: named arrays with one slot per stream on the first axis.

A layer never changes state. It reads what earlier calls left and records updates, and the caller
commits them. The same layers therefore run in one pass, step by step, in a CUDA graph or exported.
All zeros is the state of a stream that has not begun. There are two kinds of entry:

- a *carry* [B, ...] is replaced whole;
- a *ring* `<scope>.ring/<name>` [B, H, capacity, D] takes its update [B, T, H, D] at the indices
  `<scope>.cursor` [B, T].

This file works on NumPy arrays and tensors alike and does not import torch.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Arrays = dict[str, Any]
Layout = dict[str, tuple[list[int], str]]  # name -> (shape of one slot's update, dtype)
RING, CURSOR = "ring/", "cursor"


@dataclass
class State:
    """One call's view of the state. The default is empty, which makes the call a single pass."""

    arrays: Mapping[str, Any] = field(default_factory=dict)
    updates: Arrays = field(default_factory=dict)
    prefix: str = ""

    def scope(self, name: str) -> "State":
        return State(self.arrays, self.updates, f"{self.prefix}{name}.")

    def read(self, name: str) -> Any:
        """The entry, or None if no earlier call left one."""
        return self.arrays.get(self.prefix + name)

    def write(self, name: str, value: Any) -> None:
        self.updates[self.prefix + name] = value


class CallState(State):
    """State that ends with the call that made it. Nothing commits it, so a write is read back at
    once, and attention keeps all its rows [B, T, H, D] in place of a ring."""

    def __init__(self) -> None:
        kept: Arrays = {}
        super().__init__(kept, kept)


def layout_of(updates: Arrays) -> Layout:
    """What a stream's state holds, learnt from the updates of one call."""
    return {
        name: (list(value.shape[1:]), str(value.dtype).removeprefix("torch."))
        for name, value in updates.items()
        if not name.endswith(CURSOR)
    }


def allocate(
    layout: Layout, slots: int, capacity: int, zeros: Callable[[list[int], str], Any]
) -> Arrays:
    """Empty state whose rings hold `capacity` rows. `zeros(shape, dtype)` makes each array."""
    return {
        name: zeros(
            [slots, shape[1], capacity, shape[2]] if RING in name else [slots, *shape], dtype
        )
        for name, (shape, dtype) in layout.items()
    }


def commit(arrays: Arrays, updates: Arrays, slots: Any) -> None:
    """Write `updates` into `arrays` in place, at the slot numbers `slots` [B, 1].

    Of an update that is longer than its ring, the newest rows are kept.
    """
    cursors = {}
    for name, array in arrays.items():
        if name not in updates:
            continue
        scope, is_ring, _ = name.partition(RING)
        if not is_ring:
            array[slots[:, 0]] = updates[name]
            continue
        capacity, rows = array.shape[2], updates[name]
        if scope not in cursors:
            cursors[scope] = updates[scope + CURSOR][:, -capacity:] % capacity
        array[slots, :, cursors[scope]] = rows if rows.shape[1] <= capacity else rows[:, -capacity:]
