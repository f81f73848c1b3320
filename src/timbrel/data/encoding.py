"""From clips to checked codes."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from timbrel.audio.pitch import median_pitch
from timbrel.audio.reading import UnreadableAudio, decode, duration, resample
from timbrel.audio.signal import Samples, levelling_gain, normalise_loudness
from timbrel.audio.tightening import shorten_pauses
from timbrel.codecs.base import Codec
from timbrel.data.checks import check_sound, check_text_fits
from timbrel.data.clip import BadClip, Clip, Entry, Reason, Skip
from timbrel.data.codes import checked_codes, read_code_file
from timbrel.data.decoding import decode_codes
from timbrel.data.fast_encoder import load_encoder
from timbrel.data.options import Options
from timbrel.data.parts import Encoded
from timbrel.text.normalise import normalise

_GPU_BATCH_SECONDS = 120
_EXCERPT_SECONDS = 1.9  # of ready codes, decoded to measure their pitch
_ALWAYS_DECODED_SECONDS = 60


@dataclass(frozen=True)
class _Loaded:
    clip: Clip
    sound_hash: str
    samples: Samples  # at the codec's rate and level
    measures: dict[str, float]


class Encoder:
    def __init__(self, options: Options, device: torch.device, codebooks_first: bool) -> None:
        self._options, self._spec = options, options.spec
        self._device, self._codebooks_first = device, codebooks_first

    def encode(
        self, entries: Sequence[Entry], advance: Callable[[int], None]
    ) -> list[Encoded | Skip]:
        """One result for each entry, in order."""
        with _one_task_per_thread() as pool:
            loaded = list(pool.map(self._load, entries))
            waiting = {at: item for at, item in enumerate(loaded) if isinstance(item, _Loaded)}
            results = {at: item for at, item in enumerate(loaded) if not isinstance(item, _Loaded)}
            unheard = {
                at: item
                for at, item in results.items()
                if isinstance(item, Encoded) and "pitch" not in item.clip.traits
            }
            advance(len(results) - len(unheard))
            if waiting or unheard:
                codec, run = self._codec, pool.map if self._device.type == "cpu" else map
                batches = self._batches({at: len(item.samples) for at, item in waiting.items()})
                groups = [{at: waiting[at] for at in places} for places in batches]
                for done in chain(
                    run(partial(self._encode_batch, codec), groups),
                    run(partial(self._hear_pitch, codec), unheard, unheard.values()),
                ):
                    results |= done
                    advance(len(done))
        return [results[at] for at in range(len(entries))]

    @cached_property
    def _codec(self) -> Codec:
        return load_encoder(self._spec.name, self._device)

    def _encode_batch(self, codec: Codec, batch: dict[int, _Loaded]) -> dict[int, Encoded]:
        sounds = [torch.from_numpy(item.samples) for item in batch.values()]
        padded = torch.nn.utils.rnn.pad_sequence(sounds, batch_first=True).to(self._device)
        lengths = [len(sound) for sound in sounds]  # so that no clip's frames see the padding
        codes = codec.encode(padded, self._options.codebooks, lengths).cpu().numpy()
        results = {}
        for (at, item), rows in zip(batch.items(), codes, strict=True):
            frames = -(-len(item.samples) // self._spec.frame_samples)
            clip = replace(item.clip, audio=None, codes=rows[:frames])
            results[at] = Encoded(clip, item.sound_hash, item.measures)
        return results

    def _hear_pitch(self, codec: Codec, at: int, ready: Encoded) -> dict[int, Encoded]:
        codes = np.asarray(ready.clip.codes)
        frames = round(_EXCERPT_SECONDS * self._spec.frame_rate)
        middle = codes[max(0, len(codes) - frames) // 2 :][:frames]
        pitch = self._pitch(decode_codes(codec, middle))
        return {at: replace(ready, measures=ready.measures | pitch)}

    def _pitch(self, samples: Samples) -> dict[str, float]:
        hertz = median_pitch(samples, self._spec.sample_rate)
        return {} if math.isnan(hertz) else {"pitch": hertz}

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
            if not (characters := len(normalise(entry.text, entry.language))):
                raise BadClip(Reason.NO_TEXT, "The text has nothing to say.")
            load = self._load_codes if entry.audio is None else self._load_audio
            return load(entry, characters)
        except BadClip as error:
            return entry.skip(error.reason, error)
        except UnreadableAudio as error:
            return entry.skip(Reason.UNREADABLE, error)

    def _load_audio(self, clip: Clip, characters: int) -> _Loaded:
        assert clip.audio is not None
        keep = self._options.keep
        # An hour of sound under one sentence is turned down without filling the memory.
        if (seconds := duration(clip.audio)) > _ALWAYS_DECODED_SECONDS:
            check_text_fits(clip.text, seconds, keep)
        samples, rate = decode(clip.audio)
        check_sound(samples, rate, keep)
        check_text_fits(clip.text, len(samples) / rate, keep)
        pause = self._options.longest_pause
        spoken = shorten_pauses(samples, rate, pause) if pause else samples
        spoken = resample(spoken, rate, self._spec.sample_rate)
        if not spoken.any():
            raise BadClip(Reason.SILENT, "The recording is empty.")
        ready = normalise_loudness(spoken)
        measures = {
            "pace": characters * self._spec.sample_rate / len(ready),
            "level": -20 * math.log10(levelling_gain(spoken)),
        }
        return _Loaded(clip, _hash(samples), ready, measures | self._pitch(ready))

    def _load_codes(self, clip: Clip, characters: int) -> Encoded:
        codes = clip.codes
        if isinstance(codes, Path):
            codes = read_code_file(codes).T if self._codebooks_first else read_code_file(codes)
        checked = checked_codes(codes, self._spec, self._options.fewest_codebooks)
        seconds = len(checked) / self._spec.frame_rate
        check_text_fits(clip.text, seconds, self._options.keep)
        stored = checked[:, : self._options.codebooks]
        return Encoded(replace(clip, codes=stored), _hash(stored), {"pace": characters / seconds})


@contextmanager
def _one_task_per_thread() -> Iterator[ThreadPoolExecutor]:
    """A clip's operations are too small to share out, and sharing them can change their sums."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The workers also set the default for new threads.


def _hash(values: np.ndarray) -> str:
    return hashlib.blake2b(values.tobytes(), digest_size=12).hexdigest()
