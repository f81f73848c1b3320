"""What every codec offers. Shapes: B streams, F frames, K codebooks, V codes, D vector width."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.codecs.spec import CodecSpec
from timbrel.nn.state import Arrays, State, allocate, commit, layout_of

# The CPU's matrix library builds and keeps a kernel for every new shape, so lengths are rounded up.
FRAME_STEP = 4


class Codec(nn.Module, ABC):
    codebooks: Tensor  # [K, V, D], the vector of each code
    eight_bit_part = "<none>"  # the module whose matrices can be rounded with no audible harm
    tiled_from = ""  # the module from which decoding is best done a frame at a time, if any
    chunk_frames: int  # how many to take at a time from a long clip
    margin_samples = 0  # that the encoder reads on each side of its frames

    def __init__(self, spec: CodecSpec) -> None:
        super().__init__()
        self.spec = spec

    @abstractmethod
    def encode_chunk(self, samples: Tensor, codebooks: int, state: State) -> Tensor:
        """Whole frames of audio, with their margins -> codes [B, F, codebooks]."""

    def dequantise(self, codes: Tensor) -> Tensor:
        """Codes [B, F, K or fewer] -> the latent [B, F, 2 * D] that `decode` takes.

        That is the vector of the first code, followed by the sum of the others' vectors.
        """
        vectors = self.codebooks[torch.arange(codes.shape[-1], device=codes.device), codes]
        return torch.cat([vectors[:, :, 0], vectors[:, :, 1:].sum(dim=2)], dim=-1)

    @abstractmethod
    def decode(self, latent: Tensor, state: State) -> Tensor:
        """Latent [B, F, 2 * D] -> mono audio [B, F * frame_samples]."""

    def decode_channels(self, latent: Tensor, state: State) -> Tensor:
        """As `decode`, but [B, channels, F * frame_samples]."""
        return self.decode(latent, state)[:, None]

    def compute_in(self, dtype: torch.dtype) -> Self:
        """Cast the networks in place. Buffers and a module named `quantiser` stay in float32."""
        for name, parameter in self.named_parameters():
            if not name.startswith("quantiser."):
                parameter.data = parameter.data.to(dtype)
        return self

    def add_margins(self, samples: Tensor, lengths: Sequence[int]) -> Tensor:
        return samples

    def encoder_rows(self, frames: int) -> int:
        """The ring capacity for encoding a clip of `frames`."""
        return self.spec.window_rows

    @torch.inference_mode()
    def encode(
        self, samples: Tensor, codebooks: int, lengths: Sequence[int] | None = None
    ) -> Tensor:
        """Audio [B, samples] -> codes [B, F, codebooks], in chunks, so memory stays flat.

        A partial last frame is filled with silence. Clips that were padded with zeros to make a
        batch need their `lengths`. A codec with several channels also takes [B, channels, samples].
        """
        size, margins = self.spec.frame_samples, 2 * self.margin_samples
        frames = -(-samples.shape[-1] // size)
        rounded = -(-frames // FRAME_STEP) * FRAME_STEP
        samples = self.add_margins(samples, lengths or [samples.shape[-1]] * len(samples))
        samples = functional.pad(samples, (0, rounded * size + margins - samples.shape[-1]))
        chunks = [
            samples[..., start * size : (start + self.chunk_frames) * size + margins]
            for start in range(0, rounded, self.chunk_frames)
        ]
        codes = _in_turn(
            lambda chunk, state: self.encode_chunk(chunk, codebooks, state),
            chunks,
            self.encoder_rows(rounded),
        )
        return torch.cat(codes, dim=1)[:, :frames]

    @torch.inference_mode()
    def render(self, codes: Tensor) -> Tensor:
        """Codes [B, F, K or fewer] -> audio [B, channels, F * frame_samples], in chunks."""
        audio = _in_turn(
            lambda chunk, state: self.decode_channels(self.dequantise(chunk), state),
            codes.split(self.chunk_frames, dim=1),
            self.spec.ring_rows(codes.shape[1]),
        )
        return torch.cat(audio, dim=-1)


def _in_turn(
    run: Callable[[Tensor, State], Tensor], chunks: Sequence[Tensor], capacity: int
) -> list[Tensor]:
    """Run each chunk with the state that those before it left."""
    first = chunks[0]
    slots = torch.arange(len(first), device=first.device)[:, None]

    def zeros(shape: list[int], dtype: str) -> Tensor:
        return first.new_zeros(shape, dtype=getattr(torch, dtype))

    arrays: Arrays = {}
    results = []
    for chunk in chunks:
        state = State(arrays)
        results.append(run(chunk, state))
        if len(results) < len(chunks):
            arrays = arrays or allocate(layout_of(state.updates), len(first), capacity, zeros)
            commit(arrays, state.updates, slots)
    return results
