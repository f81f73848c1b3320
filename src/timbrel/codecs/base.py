"""What every codec offers. Shapes: B streams, F frames, K codebooks, V codes, D vector width."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.codecs.catalogue import CodecSpec
from timbrel.nn.state import Arrays, State, allocate, commit, layout_of

# The CPU's matrix library builds and keeps a kernel for every new shape, so lengths are rounded up.
FRAME_STEP = 4


class Codec(nn.Module, ABC):
    spec: CodecSpec
    codebooks: Tensor  # [K, V, D], the vector of each code
    eight_bit_part: str  # the module whose matrices can be rounded with no audible harm
    chunk_frames: int  # the most frames that one call with state may take

    @abstractmethod
    def encode_chunk(self, samples: Tensor, codebooks: int, state: State) -> Tensor:
        """Whole frames of audio [B, F * frame_samples] -> codes [B, F, codebooks]."""

    @abstractmethod
    def dequantise(self, codes: Tensor) -> Tensor:
        """Codes [B, F, K] -> the latent [B, F, latent width] that `decode` takes."""

    @abstractmethod
    def decode(self, latent: Tensor, state: State) -> Tensor:
        """Latent [B, F, latent width] -> audio [B, F * frame_samples]."""

    @abstractmethod
    def compute_in(self, dtype: torch.dtype) -> "Codec":
        """Cast the networks in place. Code search stays in float32."""

    @torch.inference_mode()
    def encode(self, samples: Tensor, codebooks: int) -> Tensor:
        """Audio [B, samples] -> codes [B, F, codebooks], in chunks, so memory stays flat.

        A partial last frame is filled with silence.
        """
        frames = -(-samples.shape[1] // self.spec.frame_samples)
        samples = functional.pad(
            samples, (0, -samples.shape[1] % (FRAME_STEP * self.spec.frame_samples))
        )
        chunks = samples.split(self.chunk_frames * self.spec.frame_samples, dim=1)
        slots = torch.arange(len(samples), device=samples.device)[:, None]

        def zeros(shape: list[int], dtype: str) -> Tensor:
            return samples.new_zeros(shape, dtype=getattr(torch, dtype))

        arrays: Arrays = {}
        codes = []
        for chunk in chunks:
            state = State(arrays)
            codes.append(self.encode_chunk(chunk, codebooks, state))
            if len(codes) < len(chunks):
                layout = layout_of(state.updates)
                arrays = arrays or allocate(layout, len(samples), self.spec.window_rows, zeros)
                commit(arrays, state.updates, slots)
        return torch.cat(codes, dim=1)[:, :frames]
