"""Reading several prompts in one call of a fixed shape. Shorter ones are padded on the left."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from timbrel.engine.backend import STATE, HostArrays
from timbrel.engine.programs import Prefill
from timbrel.models.network import Network
from timbrel.models.rows import NO_CODE
from timbrel.nn.state import CURSOR, Arrays, State


def pad_prompt(prompt: HostArrays, rows: int) -> HostArrays:
    """The same prompt in `rows` rows, of which `real` marks its own."""
    spare = rows - prompt["ids"].shape[1]
    by_row = {name: prompt[name] for name in ("ids", "positions", "two_way")}
    padded = {}
    for name, value in (by_row | {"real": np.ones_like(prompt["two_way"])}).items():
        padded[name] = np.zeros((1, rows, *value.shape[2:]), value.dtype)
        padded[name][:, spare:] = value
    padded["ids"][:, :spare, 1:] = NO_CODE
    return prompt | padded


def prefill_padded(model: Network, inputs: Arrays) -> Arrays:
    """The state that each prompt would give alone."""
    real = inputs["real"]
    updates: Arrays = Prefill(cast(Network, _BlindToPadding(model, real)))(inputs)
    # Padding gets negative row numbers, and so the end of the ring, which counts as empty.
    spare = (~real).sum(dim=1, keepdim=True)
    for name, value in updates.items():
        if name in (f"{STATE}backbone.count", f"{STATE}backbone.{CURSOR}"):
            updates[name] = value - spare
        elif name.endswith(".history"):  # a convolution's last rows, which a short prompt lacks
            rows = value.shape[1]
            updates[name] = value * torch.nn.functional.pad(real, (rows, 0))[:, -rows:, None]
    return updates


class _BlindToPadding:
    def __init__(self, model: Network, real: Tensor) -> None:
        self._model, self._real = model, real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def embed_prompt(
        self, ids: Tensor, positions: Tensor, controls: Tensor, state: State
    ) -> Tensor:
        def alone(*prompt: Tensor) -> tuple[Tensor, Arrays]:
            own = State(prefix=state.prefix)
            ids, positions, controls = (part[None] for part in prompt)
            return self._model.embed_prompt(ids, positions, controls, own), own.updates

        rows, kept = torch.vmap(alone)(ids, positions, controls)
        state.updates |= {name: value[:, 0] for name, value in kept.items()}
        return rows[:, 0]

    def backbone(self, rows: Tensor, state: State, positions: Tensor, visible: Tensor) -> Tensor:
        alike = self._real[:, None] == self._real[:, :, None]
        hidden: Tensor = self._model.backbone(rows, state, positions, visible & alike)
        return hidden
