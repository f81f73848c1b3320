"""Choosing a torch device and the precision that it is fast in."""

import psutil
import torch

from timbrel.errors import TimbrelError


def choose_device(name: str | None) -> torch.device:
    """`name` is `cpu`, `cuda` or `cuda:N`; None takes a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in available:
        raise TimbrelError(
            f"There is no device {name!r} here. Choose from: {', '.join(available)}."
        )
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fast_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def weight_bytes(module: torch.nn.Module) -> int:
    return sum(parameter.nbytes for parameter in module.parameters())


def free_memory(device: torch.device) -> int:
    """In bytes. On a CPU, swap counts."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return int(psutil.virtual_memory().available + psutil.swap_memory().free)


def check_memory(needed: int, device: torch.device, model: object) -> None:
    if needed > (free := free_memory(device)):
        raise TimbrelError(
            f"{model} needs at least {needed / 1e9:.1f} GB of memory on {device}, and "
            f"{free / 1e9:.1f} GB is free. Close other programs, or choose another --device or "
            "a smaller model, such as OpenMOSS-Team/MOSS-TTS-Nano."
        )


def is_out_of_memory(error: Exception) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(
        error
    )
