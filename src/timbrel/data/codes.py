"""Ready codes: reading them from files, and checking them against their codec."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from timbrel.codecs.catalogue import CodecSpec
from timbrel.data.clip import BadClip, Codes, Reason
from timbrel.errors import TimbrelError

CODE_SUFFIXES = (".pt", ".npy")
FEWEST_CODEBOOKS = 2


def checked_codes(codes: object, codec: CodecSpec, fewest: int) -> NDArray[np.uint16]:
    """`codes` as uint16, if they are [frames, at least `fewest` codebooks] of `codec`."""
    if not isinstance(codes, np.ndarray) or codes.ndim != 2 or codes.dtype.kind not in "iu":
        raise BadClip(Reason.BAD_CODES, "Codes must be whole numbers, as [frames][codebooks].")
    if not len(codes) or not fewest <= codes.shape[1] <= codec.codebooks:
        raise BadClip(
            Reason.BAD_CODES,
            f"The codes have {len(codes)} frames of {codes.shape[1]} codebooks, where {fewest} to "
            f"{codec.codebooks} codebooks are needed. The order is [frames][codebooks].",
        )
    size = min(codec.codebook_size, 1 << 16)
    if codes.min() < 0 or codes.max() >= size:
        raise BadClip(
            Reason.BAD_CODES,
            f"The codes run from {codes.min()} to {codes.max()}, "
            f"but those of {codec.name} run from 0 to {size - 1}.",
        )
    return codes.astype("<u2")


def read_code_file(path: Path) -> Codes:
    """The file's one matrix, whichever way round it is. Nothing in the file is run."""
    try:
        if path.suffix.lower() == ".npy":
            stored = np.load(path, allow_pickle=False)
        else:
            import torch

            stored = torch.load(path, map_location="cpu", weights_only=True)
        if isinstance(stored, dict):
            stored = next(
                stored[key] for key in ("codes", "tokens", "audio_codes") if key in stored
            )
        codes = np.asarray(stored)
    except Exception:  # A damaged pickle can raise anything.
        raise BadClip(Reason.UNREADABLE, f"{path} does not hold a plain tensor of codes.") from None
    if codes.ndim < 2 or any(size != 1 for size in codes.shape[:-2]):
        raise BadClip(Reason.BAD_CODES, f"{path} has the shape {codes.shape}, not a matrix.")
    return codes.reshape(codes.shape[-2:])


def codebooks_come_first(paths: Iterable[Path], codec: CodecSpec) -> bool:
    """Whether these files are [codebooks, frames]. Libraries differ, and a short clip fits both."""
    shapes = []
    for path in paths:
        with suppress(BadClip):
            shapes.append(read_code_file(path).shape)
    if not shapes:
        return False

    def likelihood(axis: int) -> tuple[int, bool]:
        # The count of codebooks is the same in every file, and usually a power of two.
        sizes = [shape[axis] for shape in shapes if shape[axis] <= codec.codebooks]
        usual = max(sorted(set(sizes)), key=sizes.count, default=0)
        return sizes.count(usual), usual.bit_count() == 1

    if likelihood(0) == likelihood(1) and likelihood(0)[0]:
        raise TimbrelError(
            f"The code files have the shape {shapes[0]}, and either axis could be the codebooks. "
            "Add clips of other lengths, or give the codes in JSON Lines as [frames][codebooks]."
        )
    return likelihood(0) > likelihood(1)
