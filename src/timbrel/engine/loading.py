"""Choosing the backend for a model and a device, and keeping the exported graphs."""

import ctypes
import hashlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
from threadpoolctl import threadpool_limits

from timbrel.codecs.catalogue import load_codec
from timbrel.engine.backend import Backend, Program
from timbrel.engine.graph_files import is_whole
from timbrel.engine.onnx_backend import OnnxBackend, signed_products_are_exact
from timbrel.errors import TimbrelError
from timbrel.memory import release_memory
from timbrel.models.family import Family, PublishedConfig
from timbrel.models.voice import digest_model
from timbrel.storage import atomic

if TYPE_CHECKING:
    from timbrel.engine.torch_backend import TorchBackend

CACHE_VARIABLE = "TIMBREL_CACHE"
MOST_DEFAULT_THREADS = 4  # a frame is too little work to share among more
# For sizing a large model's batches: a stream's rows, and the batches that a pool may hold.
USUAL_ROWS, STATE_COPIES = 2048, 4
PACKAGE = Path(__file__).parent.parent
# The code that exported graphs are derived from; a change to it makes them stale.
CODEC_SOURCES = (
    "nn/*.py",
    "codecs/*.py",
    "engine/programs.py",
    "engine/*export.py",
    "engine/graph_editing.py",
    "engine/graph_files.py",
    "engine/onnx_attention.py",
    "engine/quantise.py",
    "engine/tiling.py",
)
MODEL_SOURCES = (*CODEC_SOURCES, "models/**/*.py", "engine/sampling.py")


def load_backend(family: Family, device: str | None, threads: int | None, fast: bool) -> Backend:
    if device is None and not _may_have_gpu():
        device = "cpu"
    if device != "cpu":
        from timbrel.nn.devices import choose_device

        device = str(choose_device(device))
    if fast and device == "cpu" and family.exports:
        if threads:
            threadpool_limits(threads, user_api="blas")  # as `use_threads` does, without torch
        return OnnxBackend(exported_graphs(family, threads), threads or _usable_cores())
    return _load_torch_backend(family, device, threads, fast)


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("timbrel"))


def exported_graphs(family: Family, threads: int | None = None) -> dict[Program, Path]:
    """The model's graphs in the cache, exported first if they are not there."""
    cache, voice, config = cache_folder(), family.voice, family.config
    base = voice.base.digest if voice else ""
    identity = digest_model(family.folder) + base + config.codec_revision
    model, codec = (
        _fingerprint(identity, MODEL_SOURCES),
        _fingerprint(config.codec_revision, CODEC_SOURCES),
    )
    signed = signed_products_are_exact()
    sources: dict[Program, str] = {"prefill": model, "step": model, "decode": codec}
    paths = {
        p: cache / f"{source}-{p}-{'int8' if signed else 'uint8'}.onnx"
        for p, source in sources.items()
    }
    if missing := {program: path for program, path in paths.items() if not is_whole(path)}:
        try:
            _export(family, missing, threads, signed)
        except OSError as error:
            raise TimbrelError(
                f"Cannot write to {cache} ({error}). Set {CACHE_VARIABLE} to another folder."
            ) from None
        release_memory()
    return paths


def _export(family: Family, paths: dict[Program, Path], threads: int | None, signed: bool) -> None:
    import torch

    from timbrel.engine.export import export_program, widen
    from timbrel.engine.torch_backend import TorchBackend
    from timbrel.threads import use_threads

    use_threads(threads)
    codec = load_codec(family.config.codec)
    # Rounding to a 16-bit base's dtype would undo a voice's smallest changes.
    model = family.load(codec, torch.device("cpu"), torch.float32 if family.voice else None)
    print("Building this model's fast path (first use only).", file=sys.stderr)
    cache_folder().mkdir(parents=True, exist_ok=True)
    widen(model, cache_folder())
    backend = TorchBackend(model, codec)
    for program, path in paths.items():
        with atomic(path) as partial:
            export_program(backend, program, partial, signed)


def _load_torch_backend(
    family: Family, device: str, threads: int | None, fast: bool
) -> "TorchBackend":
    """On a CPU, `fast` leaves the weights as they are stored, and so mapped from their files."""
    import torch

    from timbrel.engine.graph_backend import GraphBackend
    from timbrel.engine.torch_backend import TorchBackend
    from timbrel.nn.devices import fast_dtype, free_memory, weight_bytes
    from timbrel.threads import use_threads

    use_threads(threads)
    place = torch.device(device)
    graphs = fast and place.type == "cuda"
    dtype = fast_dtype(place) if graphs else torch.float32
    codec = load_codec(family.config.codec).compute_in(dtype)
    model = family.load(codec, place, None if fast and not graphs else dtype)
    backend = (GraphBackend if graphs else TorchBackend)(model, codec.to(place))
    if isinstance(family.config, PublishedConfig):
        # Mapped files count as free memory.
        mapped = weight_bytes(model) + weight_bytes(codec) if place.type == "cpu" else 0
        rows: dict[Program, int] = {"step": USUAL_ROWS, "decode": codec.spec.window_rows}
        backend.fit_slots(rows, (free_memory(place) - mapped) // STATE_COPIES)
    return backend


def _fingerprint(identity: str, sources: tuple[str, ...]) -> str:
    digest = hashlib.sha256(identity.encode())
    for path in sorted(path for pattern in sources for path in PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _may_have_gpu() -> bool:
    """Whether NVIDIA's driver is installed. Asking torch would cost every start a second."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_DEFAULT_THREADS)
