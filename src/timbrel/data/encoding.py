"""From clips to checked codes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from timbrel.audio.reading import UnreadableAudio, decode, duration, resample
from timbrel.audio.signal import Samples, normalise_loudness
from timbrel.codecs.base import Codec
from timbrel.codecs.catalogue import load_codec
from timbrel.data.checks import check_sound, check_text_fits
from timbrel.data.clip import BadClip, Clip, Entry, Reason, Skip
from timbrel.data.codes import checked_codes, read_code_file
from timbrel.data.options import Options
from timbrel.data.parts import Encoded
from timbrel.nn.devices import fast_dtype
from timbrel.text.normalise import normalise

_GPU_BATCH_SECONDS = 120
_CPU_CHUNK_FRAMES = 32  # Larger activations go back to the system when freed, and fault in again.
_ALWAYS_DECODED_SECONDS = 60


@dataclass(frozen=True)
class _Loaded:
    clip: Clip
    sound_hash: str
    samples: Samples  # at the codec's rate and level


class Encoder:
    def __init__(self, options: Options, device: torch.device, codebooks_first: bool) -> None:
        self._options, self._spec = options, options.spec
        self._device, self._codebooks_first = device, codebooks_first

    def encode(
        self, entries: Sequence[Entry], advance: Callable[[int], None]
    ) -> list[Encoded | Skip]:
        """One result for each entry, in order."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            loaded = list(pool.map(self._load, entries))
        waiting = {at: item for at, item in enumerate(loaded) if isinstance(item, _Loaded)}
        results = {at: item for at, item in enumerate(loaded) if not isinstance(item, _Loaded)}
        advance(len(results))
        for places in self._batches({at: len(item.samples) for at, item in waiting.items()}):
            batch = [torch.from_numpy(waiting[at].samples) for at in places]
            # The codec is causal, so padding after a clip cannot reach its frames.
            padded = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True).to(self._device)
            codes = self._codec.encode(padded, self._options.codebooks).cpu().numpy()
            for at, rows in zip(places, codes, strict=True):
                item = waiting[at]
                frames = -(-len(item.samples) // self._spec.frame_samples)
                clip = replace(item.clip, audio=None, codes=rows[:frames])
                results[at] = Encoded(clip, item.sound_hash)
            advance(len(places))
        return [results[at] for at in range(len(entries))]

    @cached_property
    def _codec(self) -> Codec:
        codec = load_codec(self._spec.name).to(self._device).compute_in(fast_dtype(self._device))
        if self._device.type == "cpu":
            codec.chunk_frames = min(codec.chunk_frames, _CPU_CHUNK_FRAMES)
        return codec

    def _batches(self, lengths: dict[int, int]) -> Iterator[list[int]]:
        # A CPU is faster on one clip at a time, as its activations stay small.
        budget = _GPU_BATCH_SECONDS * self._spec.sample_rate if self._device.type == "cuda" else 0
        longest_first = sorted(lengths, key=lambda at: -lengths[at])
        while longest_first:
            count = max(1, budget // lengths[longest_first[0]])
            yield longest_first[:count]
            del longest_first[:count]

    def _load(self, entry: Entry) -> _Loaded | Encoded | Skip:
        if isinstance(entry, Skip):
            return entry
        try:
            if not normalise(entry.text, entry.language):
                raise BadClip(Reason.NO_TEXT, "The text has nothing to say.")
            return self._load_codes(entry) if entry.audio is None else self._load_audio(entry)
        except BadClip as error:
            return entry.skip(error.reason, error)
        except UnreadableAudio as error:
            return entry.skip(Reason.UNREADABLE, error)

    def _load_audio(self, clip: Clip) -> _Loaded:
        assert clip.audio is not None
        keep = self._options.keep
        # An hour of sound under one sentence is turned down without filling the memory.
        if (seconds := duration(clip.audio)) > _ALWAYS_DECODED_SECONDS:
            check_text_fits(clip.text, seconds, keep)
        samples, rate = decode(clip.audio)
        check_sound(samples, rate, keep)
        check_text_fits(clip.text, len(samples) / rate, keep)
        ready = normalise_loudness(resample(samples, rate, self._spec.sample_rate))
        if not len(ready):
            raise BadClip(Reason.SILENT, "The recording is empty.")
        return _Loaded(clip, _hash(samples), ready)

    def _load_codes(self, clip: Clip) -> Encoded:
        codes = clip.codes
        if isinstance(codes, Path):
            codes = read_code_file(codes).T if self._codebooks_first else read_code_file(codes)
        checked = checked_codes(codes, self._spec, self._options.fewest_codebooks)
        check_text_fits(clip.text, len(checked) / self._spec.frame_rate, self._options.keep)
        stored = checked[:, : self._options.codebooks]
        return Encoded(replace(clip, codes=stored), _hash(stored))


def _hash(values: np.ndarray) -> str:
    return hashlib.blake2b(values.tobytes(), digest_size=12).hexdigest()
