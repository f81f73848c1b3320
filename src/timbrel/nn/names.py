"""Two-way tables of tensor names: as published, and as our modules have them.

A table maps the leading parts of a published name to ours, and the rest of the name is kept. `#`
stands for a number. The longest entry that fits wins, and a name that none fits stays as it is.
Several names of ours share the rows of one fused tensor equally; none means that it is ignored.

    Names({"h.#.ln_1": "layers.#.mixer_norm", "h.#.qkv": ("q.#", "k.#", "v.#"), "stray": ()})
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from timbrel.errors import TimbrelError

if TYPE_CHECKING:  # a family reads its table without torch
    from torch import Tensor

Table = Mapping[str, str | tuple[str, ...]]


def _several(ours: str | tuple[str, ...]) -> tuple[str, ...]:
    return (ours,) if isinstance(ours, str) else ours


def nest(published: str, ours: str, table: Table) -> dict[str, str | tuple[str, ...]]:
    """`table` with a prefix on each side. Prefixes end in a dot, or are empty."""
    return {
        published + name: tuple(ours + part for part in _several(parts))
        for name, parts in table.items()
    }


class _Direction:
    def __init__(self, entries: Iterable[tuple[str, tuple[str, ...]]]) -> None:
        self._rules = [
            (re.compile(r"(\d+)".join(map(re.escape, start.split("#"))) + r"(?=\.|$)"), targets)
            for start, targets in sorted(entries, key=lambda entry: -entry[0].count("."))
        ]

    def __call__(self, name: str) -> tuple[str, ...]:
        for pattern, targets in self._rules:
            if match := pattern.match(name):
                starts = (target.replace("#", "{}").format(*match.groups()) for target in targets)
                return tuple(start + name[match.end() :] for start in starts)
        return (name,)


class Names:
    """If a tensor has several published spellings, all are read and the first is written."""

    def __init__(self, table: Table) -> None:
        entries = [(name, _several(ours)) for name, ours in table.items()]
        self._to_ours = _Direction(entries)
        self._to_published = _Direction((part, (name,)) for name, ours in entries for part in ours)

    def ours(self, published: str) -> tuple[str, ...]:
        """The names of a published tensor or module: one, several if fused, none if ignored."""
        return self._to_ours(published)

    def published(self, ours: str) -> str:
        return self._to_published(ours)[0]

    def to_ours(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Nothing is copied: the parts of a fused tensor are views."""
        renamed: dict[str, Tensor] = {}
        for name, tensor in tensors.items():
            if not (ours := self.ours(name)):
                continue
            if renamed.keys() & ours:
                raise TimbrelError(f"The weights hold {name} twice, under different names.")
            parts = tensor.tensor_split(len(ours)) if len(ours) > 1 else [tensor]
            renamed.update(zip(ours, parts, strict=True))
        return renamed

    def to_published(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Ignored tensors are not among them; carry those over from the published file."""
        import torch

        renamed = {}
        for name in dict.fromkeys(map(self.published, tensors)):
            parts = [tensors[ours] for ours in self.ours(name)]
            renamed[name] = torch.cat(parts) if len(parts) > 1 else parts[0]
        return renamed
