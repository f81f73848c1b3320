"""Choosing the backend for a model and a device, and keeping the exported graphs."""

import ctypes
import hashlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from timbrel.codecs.catalogue import load_codec
from timbrel.engine.backend import Backend, Program
from timbrel.engine.onnx_backend import OnnxBackend, signed_products_are_exact
from timbrel.errors import TimbrelError
from timbrel.models.config import ModelConfig
from timbrel.models.voice import digest_model, read_voice
from timbrel.storage import atomic

if TYPE_CHECKING:
    from timbrel.engine.torch_backend import TorchBackend

CACHE_VARIABLE = "TIMBREL_CACHE"
MOST_DEFAULT_THREADS = 4  # a frame is too little work to share among more
PACKAGE = Path(__file__).parent.parent
# The code that exported graphs are derived from; a change to it makes them stale.
CODEC_SOURCES = (
    "nn/*.py",
    "codecs/*.py",
    "engine/programs.py",
    "engine/export.py",
    "engine/quantise.py",
)
MODEL_SOURCES = (*CODEC_SOURCES, "models/**/*.py", "engine/sampling.py")


def load_backend(
    folder: Path, config: ModelConfig, device: str | None, threads: int | None, fast: bool
) -> Backend:
    if device is None and not _may_have_gpu():
        device = "cpu"
    if device != "cpu":
        from timbrel.nn.devices import choose_device

        device = str(choose_device(device))
    if fast and device == "cpu":
        return OnnxBackend(exported_graphs(folder, config, threads), threads or _usable_cores())
    return _load_torch_backend(folder, config, device, threads, graphs=fast)


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("timbrel"))


def exported_graphs(
    folder: Path, config: ModelConfig, threads: int | None = None
) -> dict[Program, Path]:
    """The model's graphs in the cache, exported first if they are not there."""
    cache, voice = cache_folder(), read_voice(folder)
    identity = digest_model(folder) + (voice.base.digest if voice else "")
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
    if missing := [program for program, path in paths.items() if not path.is_file()]:
        from timbrel.engine.export import export_program

        backend = _load_torch_backend(folder, config, "cpu", threads, graphs=False)
        print("Building this model's fast path (first use only).", file=sys.stderr)
        for program in missing:
            try:
                with atomic(paths[program]) as partial:
                    export_program(backend, program, partial, signed)
            except OSError as error:
                raise TimbrelError(
                    f"Cannot write to {cache} ({error}). Set {CACHE_VARIABLE} to another folder."
                ) from None
    return paths


def _load_torch_backend(
    folder: Path, config: ModelConfig, device: str, threads: int | None, graphs: bool
) -> "TorchBackend":
    import torch

    from timbrel.engine.graph_backend import GraphBackend
    from timbrel.engine.torch_backend import TorchBackend
    from timbrel.models.weights import load_model
    from timbrel.nn.devices import fast_dtype

    if threads:
        torch.set_num_threads(threads)
    codec = load_codec(config.codec)
    model = load_model(folder, config, codec.codebooks)
    model.embedder.space.keep(config.head.drawn_codebooks)
    dtype = fast_dtype(torch.device(device)) if graphs else torch.float32
    return (GraphBackend if graphs else TorchBackend)(
        model.to(device, dtype), codec.to(device).compute_in(dtype)
    )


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
