"""The processor's way between waveforms and codes."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from timbrel.audio.reading import decode, resample
from timbrel.codecs.base import Codec
from timbrel.codecs.catalogue import load_codec
from timbrel.errors import TimbrelError
from timbrel.models.families.moss_prompt import MossConfig, checked_codes
from timbrel.moss.messages import listed

MOST_CHANNELS = 8  # more is surely [samples, channels]


def on_host(values: Any) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values


class AudioCoder:
    def __init__(self, model_config: MossConfig, codec: str | Path) -> None:
        self.model_config, self._codec_name = model_config, codec

    @cached_property
    def audio_tokenizer(self) -> Codec:
        """Loaded on first use. Move it with `.to(device)`."""
        codec = load_codec(self._codec_name)
        spec, config = codec.spec, self.model_config
        if (spec.sample_rate, spec.codebook_size) != (
            config.sampling_rate,
            config.audio_vocab_size,
        ):
            raise TimbrelError(
                f"The model needs a codec of {config.audio_vocab_size} codes at "
                f"{config.sampling_rate} Hz, which {spec.name} is not. Give another `codec_path`."
            )
        return codec

    @staticmethod
    def loudness_normalize(
        wav: Tensor, target_dbfs: float = -20, gain_range: tuple[float, float] = (-3.0, 3.0)
    ) -> Tensor:
        """Peaks may pass full scale, which the codec does not mind. Clip before saving integers."""
        wav = torch.as_tensor(wav, dtype=torch.float32)
        level = 10 * torch.log10(wav.square().mean() + 1e-9)
        scaled: Tensor = wav * 10 ** ((target_dbfs - level).clamp(*gain_range) / 20)
        return scaled

    def encode_audios_from_wav(
        self, wav_list: Any, sampling_rate: int, n_vq: int | None = None
    ) -> list[Tensor]:
        """Waveforms [samples] or [channels, samples] -> codes [frames, n_vq].

        A partial last frame is left out, as it would put silence before a continuation.
        """
        codec, width = self.audio_tokenizer, self._width(n_vq)
        if width > codec.spec.codebooks:
            raise TimbrelError(f"{codec.spec.name} has only {codec.spec.codebooks} codebooks.")
        clips = []
        for wav in listed(wav_list):
            channels = self.loudness_normalize(self._fitted(wav, sampling_rate))
            if not (frames := channels.shape[1] // codec.spec.frame_samples):
                shortest = 1000 / codec.spec.frame_rate
                raise TimbrelError(f"A clip is shorter than one frame, which is {shortest:g} ms.")
            whole = channels[:, : frames * codec.spec.frame_samples].to(codec.codebooks.device)
            # A copy, since tensors made in inference mode cannot be trained on.
            clips.append(codec.encode(whole[None].squeeze(1), width)[0].cpu().clone())
        return clips

    def encode_audios_from_path(self, wav_path_list: Any, n_vq: int | None = None) -> list[Tensor]:
        """Each file is mixed to mono and resampled from its own rate."""
        clips = []
        for path in listed(wav_path_list):
            samples, rate = decode(Path(path))
            try:
                clips += self.encode_audios_from_wav(samples, rate, n_vq)
            except TimbrelError as error:
                raise TimbrelError(f"{path} cannot be encoded. {error}") from None
        return clips

    def decode_audio_codes(self, audio_tokens_list: Any) -> list[Tensor]:
        """Codes [frames, codebooks] -> [samples], or [channels, samples] from a stereo codec."""
        waveforms = []
        for codes in listed(audio_tokens_list):
            codec = self.audio_tokenizer
            widths = range(1, codec.spec.codebooks + 1)
            clip = checked_codes(on_host(codes), codec.spec.codebook_size, widths)
            audio = codec.render(torch.from_numpy(clip)[None].to(codec.codebooks.device))
            waveforms.append(audio[0].squeeze(0).cpu().clone())
        return waveforms

    def _width(self, n_vq: int | None) -> int:
        if n_vq is not None and n_vq < 1:
            raise TimbrelError(f"n_vq must be at least 1, not {n_vq}.")
        return n_vq or self.model_config.n_vq

    def _fitted(self, wav: Any, rate: int) -> Tensor:
        """[1 or the codec's channels, samples] at the codec's rate."""
        spec, samples = self.audio_tokenizer.spec, torch.as_tensor(wav)
        channels = torch.atleast_2d(samples)
        if samples.dim() not in (1, 2) or len(channels) > MOST_CHANNELS:
            raise TimbrelError(
                f"A waveform must be [samples] or [channels, samples], not {list(samples.shape)}."
            )
        if not samples.is_floating_point() or not samples.isfinite().all():
            raise TimbrelError("A waveform must hold finite floats, with full scale at 1.")
        if rate <= 0:
            raise TimbrelError(f"sampling_rate must be positive, not {rate}.")
        if len(channels) != spec.channels:
            channels = channels.mean(dim=0, keepdim=True)
        resampled = [resample(one, rate, spec.sample_rate) for one in on_host(channels.float())]
        return torch.from_numpy(np.stack(resampled))
