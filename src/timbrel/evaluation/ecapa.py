"""The ECAPA-TDNN speaker encoder (Desplanques et al., 2020), reading SpeechBrain's weights.

Shapes: B clips, C channels, T frames.
"""

import pickle
import re
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from timbrel.audio.reading import resample
from timbrel.audio.signal import Samples
from timbrel.errors import TimbrelError
from timbrel.nn.loading import load_strictly

ECAPA_NAME, WEIGHTS_FILE = "speechbrain/spkrec-ecapa-voxceleb", "embedding_model.ckpt"
_RATE, _FFT, _HOP, _MELS, _RANGE_DB = 16_000, 400, 160, 80, 80
_CHANNELS, _GROUPS, _BOTTLENECK, _VECTOR_WIDTH = 1024, 8, 128, 192
_DILATIONS = (2, 3, 4)
# SpeechBrain wraps each convolution and norm in a module of its own.
_WRAPPED = re.compile(r"\.(conv|norm)(?=\.\w+$)")


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(
            inputs, outputs, taps, padding="same", dilation=dilation, padding_mode="reflect"
        )
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x).relu())
        return y


class Block(nn.Module):
    """Groups of channels, each given the one before (Res2Net), then a gate on every channel."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        group = _CHANNELS // _GROUPS
        self.tdnn1, self.tdnn2 = Unit(_CHANNELS, _CHANNELS), Unit(_CHANNELS, _CHANNELS)
        self.groups = nn.ModuleList(Unit(group, group, 3, dilation) for _ in range(_GROUPS - 1))
        self.conv1 = nn.Conv1d(_CHANNELS, _BOTTLENECK, 1)
        self.conv2 = nn.Conv1d(_BOTTLENECK, _CHANNELS, 1)

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.tdnn1(x).chunk(_GROUPS, dim=1)
        outputs, previous = [first], 0
        for unit, group in zip(self.groups, others, strict=True):
            outputs.append(previous := unit(group + previous))
        y: Tensor = self.tdnn2(torch.cat(outputs, dim=1))
        gate: Tensor = self.conv2(self.conv1(y.mean(dim=2, keepdim=True)).relu())
        return x + y * gate.sigmoid()


class AttentivePooling(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.tdnn = Unit(3 * channels, _BOTTLENECK)
        self.conv = nn.Conv1d(_BOTTLENECK, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        """[B, C, T] -> [B, 2C, 1]."""
        frames = x.shape[2]
        context = torch.cat([x, _moments(x, 1 / frames).expand(-1, -1, frames)], dim=1)
        return _moments(x, self.conv(self.tdnn(context).tanh()).softmax(dim=2))


class Ecapa(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, joined = name, len(_DILATIONS) * _CHANNELS
        self.blocks = nn.ModuleList([Unit(_MELS, _CHANNELS, 5), *map(Block, _DILATIONS)])
        self.mfa = Unit(joined, joined)
        self.asp = AttentivePooling(joined)
        self.asp_bn = nn.BatchNorm1d(2 * joined)
        self.fc = nn.Conv1d(2 * joined, _VECTOR_WIDTH, 1)

    @torch.inference_mode()
    def embed(self, samples: Samples, rate: int) -> NDArray[np.float32]:
        x = _log_mels(resample(samples, rate, _RATE))[None].to(self.fc.weight.device)
        layers = [x := block(x) for block in self.blocks]
        vector = self.fc(self.asp_bn(self.asp(self.mfa(torch.cat(layers[1:], dim=1)))))
        return functional.normalize(vector.flatten(), dim=0).cpu().numpy()


def load_ecapa(name: str) -> Ecapa:
    """`name` is on the hub, or a folder. Its `hyperparams.yaml` is code, and is never read."""
    from huggingface_hub import hf_hub_download

    folder = Path(name).expanduser()
    try:
        is_local = folder.is_dir() or "/" not in name
        path = folder / WEIGHTS_FILE if is_local else Path(hf_hub_download(name, WEIGHTS_FILE))
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise TimbrelError(
            f"{path} holds something other than tensors, so it is refused."
        ) from None
    except (OSError, ValueError, RuntimeError, EOFError) as error:
        reason = str(error).partition("\n")[0]
        raise TimbrelError(
            f"The speaker encoder {name} could not be loaded ({reason}). Name ge2e, ecapa, or a "
            f"folder with SpeechBrain's {WEIGHTS_FILE}."
        ) from None
    encoder = Ecapa(name)
    load_strictly(encoder, {_our_name(key): tensor for key, tensor in stored.items()}, path)
    return encoder.float().eval()


def _our_name(published: str) -> str:
    name = _WRAPPED.sub("", published)
    return name.replace("res2net_block.blocks", "groups").replace("se_block.", "")


def _moments(x: Tensor, weights: Tensor | float) -> Tensor:
    """The weighted mean and standard deviation over time: [B, C, T] -> [B, 2C, 1]."""
    mean = (weights * x).sum(dim=2, keepdim=True)
    variance = (weights * (x - mean).square()).sum(dim=2, keepdim=True)
    return torch.cat([mean, variance.clamp(min=1e-12).sqrt()], dim=1)


def _log_mels(samples: Samples) -> Tensor:
    """Decibels about each band's mean: [mels, T]."""
    shortest = _HOP * max(_DILATIONS)  # to have frames to reflect
    signal = torch.from_numpy(np.pad(samples, (0, max(0, shortest - len(samples)))))
    window = torch.hamming_window(_FFT)
    spectrum = signal.stft(_FFT, _HOP, window=window, pad_mode="constant", return_complex=True)
    # Unlike the usual triangles, both slopes of each are as wide as the gap to the centre below.
    edges = 700 * torch.linspace(0, np.log1p(_RATE / 2 / 700), _MELS + 2).expm1()[:-1, None]
    hertz = torch.linspace(0, _RATE / 2, len(spectrum))
    filters = (1 - (hertz - edges[1:]).abs() / edges.diff(dim=0)).relu()
    levels = 10 * (filters @ spectrum.abs().square()).clamp(min=1e-10).log10()
    levels = levels.clamp(min=levels.max() - _RANGE_DB)
    centred: Tensor = levels - levels.mean(dim=1, keepdim=True)
    return centred
