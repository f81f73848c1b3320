"""The three pure functions that all synthesis is made of. Every backend runs these same modules.

Each takes named inputs together with the state, and returns named outputs together with the
state's updates. Names of state begin with `state.`.
"""

import torch
from torch import nn

from timbrel.codecs.base import Codec
from timbrel.engine.backend import STATE
from timbrel.engine.sampling import Sampler, begin_sampling
from timbrel.models.network import Network, visibility
from timbrel.nn.state import Arrays, State


class Prefill(nn.Module):
    """Read a prompt, whose inputs are those of `example`, and give the state of a new stream."""

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Arrays) -> Arrays:
        model, state = self.model, State(prefix=STATE)
        ids, positions = inputs["ids"], inputs["positions"]
        rows = model.embed_prompt(ids, positions, inputs["controls"], state)
        hidden = model.backbone(
            rows, state.scope("backbone"), positions, visibility(inputs["two_way"])
        )
        model.head.begin(hidden[:, -1], ids[:, -1], state.scope("head"))
        state.write("hidden", hidden[:, -1])
        state.write("position", positions[:, -1:] + 1)
        begin_sampling(
            inputs["settings"],
            model.head.drawn_codebooks,
            model.head.codebook_size,
            state.scope("sampler"),
            ids[..., 1:] if model.head.pools_penalty else None,
        )
        return state.updates

    def example(self) -> Arrays:
        rows, model = 5, self.model
        return {
            "ids": torch.ones(1, rows, 1 + model.head.drawn_codebooks, dtype=torch.long),
            "positions": torch.zeros(1, rows),
            "two_way": torch.ones(1, rows, dtype=torch.bool),
            "controls": torch.zeros(1, model.control_count),
            "settings": torch.ones(1, 5),
        }


class Step(nn.Module):
    """Draw a frame from `uniforms` [B, draws], `ranks` [C] and `ending` [B], and read it in."""

    def __init__(self, model: Network, codec: Codec) -> None:
        super().__init__()
        self.model, self._dequantise = model, codec.dequantise

    def forward(self, inputs: Arrays) -> Arrays:
        model, state = self.model, State(inputs, prefix=STATE)
        sampler = Sampler(
            inputs["uniforms"], inputs["ranks"], state.scope("sampler"), model.head.pools_penalty
        )
        frame = model.head.sample(
            state.read("hidden"), sampler, inputs["ending"], state.scope("head")
        )
        sampler.remember(frame.codes)
        row = model.embed_frame(frame, state)
        state.write(
            "hidden", model.backbone(row, state.scope("backbone"), state.read("position"))[:, 0]
        )
        state.write("position", state.read("position") + 1)
        latent = frame.latent
        if latent is None:
            latent = self._dequantise(frame.whole[:, None])[:, 0]
        return {"codes": frame.whole, "latent": latent.float(), "stop": frame.stop} | state.updates


class Decode(nn.Module):
    """`latent` [B, F, latent width] -> `samples` [B, F * frame_samples]."""

    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self.codec = codec

    def forward(self, inputs: Arrays) -> Arrays:
        state = State(inputs, prefix=STATE)
        return {"samples": self.codec.decode(inputs["latent"], state)} | state.updates

    def example(self) -> Arrays:
        codes = torch.zeros(1, 3, 2, dtype=torch.long, device=self.codec.codebooks.device)
        return {"latent": self.codec.dequantise(codes)}
