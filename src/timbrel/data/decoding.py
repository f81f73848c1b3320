"""Hearing a clip that is stored as codes."""

import numpy as np
import torch

from timbrel.audio.signal import Samples
from timbrel.codecs.base import FRAME_STEP, Codec
from timbrel.codecs.catalogue import load_codec
from timbrel.data.clip import Codes
from timbrel.nn.devices import fast_dtype

_CPU_CHUNK_FRAMES = 32  # Larger activations go back to the system when freed, and fault in again.


def load_fast_codec(name: str, device: torch.device) -> Codec:
    codec = load_codec(name).to(device).compute_in(fast_dtype(device))
    if device.type == "cpu":
        codec.chunk_frames = min(codec.chunk_frames, _CPU_CHUNK_FRAMES)
    return codec


def decode_codes(codec: Codec, codes: Codes) -> Samples:
    """Codes [frames, codebooks] -> mono audio at the codec's rate."""
    padded = np.pad(codes.astype(np.int64), ((0, -len(codes) % FRAME_STEP), (0, 0)))
    channels = codec.render(torch.from_numpy(padded)[None].to(codec.codebooks.device))[0]
    return channels.mean(dim=0)[: len(codes) * codec.spec.frame_samples].cpu().numpy()
