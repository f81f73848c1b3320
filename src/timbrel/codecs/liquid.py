"""The Liquid codec of LFM3-Audio: spectra through LFM3 stacks, and parallel scalar codes.

Shapes: B streams, F frames, T hops of the STFT, K codebooks, L scalars in a code.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from timbrel.codecs.base import Codec
from timbrel.codecs.configs import LiquidConfig
from timbrel.codecs.inverse_stft import InverseStft
from timbrel.codecs.spec import CodecSpec
from timbrel.nn.convolution import with_history
from timbrel.nn.loading import load_strictly
from timbrel.nn.names import Names, nest
from timbrel.nn.published_names import LFM3
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer

NAMES = Names(
    nest("encoder.lfm.", "encoder.", LFM3)
    | nest("decoder.lfm.", "decoder.", LFM3)
    | {
        "decoder.lin": "to_spectrum",
        "decoder.istft": "inverse_stft",
        "frontend": "frontend",
        "quantizer.project_in": "quantiser.project_in",
        "quantizer.project_out": "quantiser.project_out",
        "_frontend": "frontend",  # these two are the spellings of later releases
        "quantizer.fsq": "quantiser",
    }
)


class Frontend(nn.Module):
    def __init__(self, config: LiquidConfig) -> None:
        super().__init__()
        self.size, self.hop = config.stft_n_fft, config.stft_hop_length
        inner, stack = config.encoder_conv_dim, config.stft_frame_stack
        self.in_proj = nn.Conv1d(3 * (self.size // 2 + 1), inner, 1)
        self.conv = nn.Conv1d(inner, inner, 3)
        self.out = nn.Conv1d(inner, config.encoder_dim, stack, stride=stack)

    def forward(self, samples: Tensor, state: State) -> Tensor:
        """Whole frames with their margins -> [B, F, width]."""
        window = torch.hann_window(self.size, device=samples.device)
        spectra = torch.stft(
            samples, self.size, self.hop, window=window, center=False, return_complex=True
        )
        level = spectra.abs()
        floored = level.clamp(min=1e-5)
        x = torch.cat([level.log1p(), spectra.real / floored, spectra.imag / floored], dim=1)
        x = functional.silu(self.in_proj(x.to(self.in_proj.weight.dtype)))
        x = functional.silu(self.conv(with_history(x.mT, 2, state).mT))
        rows: Tensor = self.out(x).mT
        return rows


class ScalarQuantiser(nn.Module):
    """Each scalar is rounded to one of a few levels, and a code numbers a group of L of them."""

    def __init__(self, config: LiquidConfig) -> None:
        super().__init__()
        self.levels, self.groups = config.fsq_levels, config.n_q
        self.project_in = nn.Linear(config.quantizer_dim, self.groups * len(self.levels))
        self.project_out = nn.Linear(self.groups * len(self.levels), config.quantizer_dim)

    def _digits(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The base and the place value of each of a code's digits."""
        levels = torch.tensor(self.levels, device=device)
        return levels, levels.cumprod(0) // levels

    def search(self, x: Tensor) -> Tensor:
        """[B, F, width] -> codes [B, F, K]."""
        levels, places = self._digits(x.device)
        scalars = self.project_in(x.float()).unflatten(-1, (self.groups, -1))
        reach, offset = (levels - 1) * 1.001 / 2, (1 - levels % 2) / 2
        bounded = (scalars + (offset / reach).atanh()).tanh() * reach - offset
        codes: Tensor = ((bounded.round().long() + levels // 2) * places).sum(dim=-1)
        return codes

    def vectors(self) -> Tensor:
        """[K, V, K * L]. Each codebook fills its own L places, so a sum joins the groups."""
        levels, places = self._digits(torch.device("cpu"))
        digits = torch.arange(math.prod(self.levels))[:, None] // places % levels
        scalars = (digits - levels // 2) / (levels // 2)
        return torch.unflatten(torch.block_diag(*[scalars] * self.groups), 0, (self.groups, -1))


class LiquidCodec(Codec):
    chunk_frames = 96

    def __init__(self, spec: CodecSpec, config: LiquidConfig) -> None:
        super().__init__(spec)
        self.margin_samples = spec.lag_samples
        self.frontend = Frontend(config)
        self.encoder = Transformer(config.transformer(window=None))
        self.to_quantizer = nn.Linear(config.encoder_dim, config.quantizer_dim)
        self.quantiser = ScalarQuantiser(config)
        self.from_quantizer = nn.Linear(config.quantizer_dim, config.encoder_dim)
        self.decoder = Transformer(config.transformer(config.decoder_window))
        self.to_spectrum = nn.Linear(config.encoder_dim, config.stft_n_fft + 2)
        self.inverse_stft = InverseStft(config.stft_n_fft, config.stft_hop_length)

    def add_margins(self, samples: Tensor, lengths: Sequence[int]) -> Tensor:
        """Each clip is filled to whole frames, and then mirrored at both ends."""
        clips = []
        for clip, length in zip(samples, lengths, strict=True):
            whole = functional.pad(clip[None, :length], (0, -length % self.spec.frame_samples))
            clips.append(functional.pad(whole, [self.margin_samples] * 2, mode="reflect")[0])
        return nn.utils.rnn.pad_sequence(clips, batch_first=True)

    def encoder_rows(self, frames: int) -> int:
        return frames  # it has no window

    def encode_chunk(self, samples: Tensor, codebooks: int, state: State) -> Tensor:
        x = self.encoder(self.frontend(samples, state.scope("frontend")), state.scope("encoder"))
        return self.quantiser.search(self.to_quantizer(x))[..., :codebooks]

    def decode(self, latent: Tensor, state: State) -> Tensor:
        first, others = latent.float().chunk(2, dim=-1)
        x = self.quantiser.project_out(first + others)
        x = self.from_quantizer(x.to(self.from_quantizer.weight.dtype))
        x = x[:, :, None].expand(-1, -1, self.spec.rows_per_frame, -1).flatten(1, 2)
        spectra = self.to_spectrum(self.decoder(x, state.scope("decoder"))).float()
        samples: Tensor = self.inverse_stft(*spectra.chunk(2, dim=-1), state.scope("overlap"))
        return samples


def load_liquid(
    spec: CodecSpec, config: LiquidConfig, published: dict[str, Tensor], origin: Path
) -> LiquidCodec:
    with torch.device("meta"):
        codec = LiquidCodec(spec, config)
    # The publisher's code stores its Hann window. That of transformers does not.
    published.setdefault("decoder.istft.window", torch.hann_window(config.stft_n_fft))
    load_strictly(codec, published, origin, NAMES)
    codec.inverse_stft.derive_tables()
    codec.register_buffer("codebooks", codec.quantiser.vectors(), persistent=False)
    return codec
