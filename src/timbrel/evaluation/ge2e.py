"""The GE2E speaker encoder (Wan et al., 2018), with Resemblyzer's weights and preprocessing."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from timbrel.audio.reading import resample
from timbrel.audio.signal import Samples
from timbrel.extras import require
from timbrel.nn.loading import load_strictly, read_tensors

GE2E_NAME = "ge2e"
WEIGHTS = Path(__file__).parent / "ge2e_weights" / "model.safetensors"
_RATE, _FFT, _HOP, _MELS, _WIDTH = 16_000, 400, 160, 40, 256
_LEAST_RMS = 10 ** (-30 / 20)
_VAD_BLOCK, _VAD_VOTERS, _VAD_MARGIN = 480, 8, 3  # samples; then blocks
_WINDOW_FRAMES, _WINDOW_STEP, _LEAST_COVERAGE = 160, 77, 0.75


class Ge2e(nn.Module):
    name = GE2E_NAME

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_MELS, _WIDTH, num_layers=3, batch_first=True)
        self.linear = nn.Linear(_WIDTH, _WIDTH)
        purpose = "Comparing voices"
        self._new_detector = require("webrtcvad", "data", purpose).Vad
        filters = require("transformers.audio_utils", "data", purpose).mel_filter_bank(
            _FFT // 2 + 1, _MELS, 0, _RATE / 2, _RATE, norm="slaney", mel_scale="slaney"
        )
        self._filters = torch.from_numpy(filters).float()  # [bins, mels]

    @torch.inference_mode()
    def embed(self, samples: Samples, rate: int) -> NDArray[np.float32]:
        speech = self._without_long_pauses(_raised(resample(samples, rate, _RATE)))
        _, (hidden, _) = self.lstm(self._windows(speech).to(self.linear.weight.device))
        vectors = functional.normalize(self.linear(hidden[-1]).relu(), dim=1)
        return functional.normalize(vectors.mean(dim=0), dim=0).cpu().numpy()

    def _without_long_pauses(self, samples: Samples) -> Samples:
        blocks = samples[: len(samples) // _VAD_BLOCK * _VAD_BLOCK].reshape(-1, _VAD_BLOCK)
        if not len(blocks):
            return samples
        detector = self._new_detector(3)  # the strictest mode; it adapts, so each clip has its own
        pcm = np.round(blocks.clip(-1, 1) * 32767).astype(np.int16)
        votes = np.array([detector.is_speech(block.tobytes(), _RATE) for block in pcm])
        is_speech = _sum_around(votes, _VAD_VOTERS) > _VAD_VOTERS / 2
        kept: Samples = blocks[_sum_around(is_speech, 2 * _VAD_MARGIN + 1) > 0].ravel()
        return kept

    def _windows(self, samples: Samples) -> Tensor:
        """Overlapping runs of mel power, not its logarithm: [windows, frames, mels]."""
        spare = len(samples) / _HOP - _LEAST_COVERAGE * _WINDOW_FRAMES
        count = 1 + max(0, int(spare // _WINDOW_STEP))
        needed = ((count - 1) * _WINDOW_STEP + _WINDOW_FRAMES) * _HOP
        padded = torch.from_numpy(np.pad(samples, (0, max(0, needed - len(samples)))))
        window = torch.hann_window(_FFT)
        spectrum = padded.stft(_FFT, _HOP, window=window, pad_mode="constant", return_complex=True)
        mels: Tensor = spectrum.abs().square().T @ self._filters
        return mels.unfold(0, _WINDOW_FRAMES, _WINDOW_STEP)[:count].mT.contiguous()


def load_ge2e() -> Ge2e:
    encoder = Ge2e()
    load_strictly(encoder, read_tensors(WEIGHTS), WEIGHTS)
    return encoder.float().eval()


def _raised(samples: Samples) -> Samples:
    """Quiet clips are turned up, and loud ones left alone."""
    rms = float(np.linalg.norm(samples)) / max(len(samples), 1) ** 0.5
    return samples * np.float32(_LEAST_RMS / rms) if 0 < rms < _LEAST_RMS else samples


def _sum_around(flags: NDArray[np.bool_], width: int) -> NDArray[np.float64]:
    return np.convolve(flags, np.ones(width))[width // 2 :][: len(flags)]
