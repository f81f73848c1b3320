"""Turning the chunks of a batch's streams into audio, each stream with its own codec state."""

import threading
from collections import defaultdict

import numpy as np

from timbrel.audio.signal import Samples
from timbrel.codecs.spec import CodecSpec
from timbrel.engine.slots import Pool, Slots
from timbrel.engine.stream import CHUNK_FRAMES, Chunk, Frames, Stream


class Decoder:
    """Threads may decode different streams at once.

    A stream keeps a slot in a *bank*. Where the backend decodes streams together, they share large
    banks and every call has one of a few lengths. Elsewhere, each has a bank of its own.
    """

    def __init__(self, pool: Pool, codec: CodecSpec, room: int) -> None:
        self._pool, self._codec, self._room = pool, codec, room
        self._shares = pool.backend.together > 1
        self._places: dict[Stream, tuple[Slots, int]] = {}
        self._free: dict[Slots, list[int]] = {}
        self._lock = threading.Lock()

    def decode(self, streams: list[Stream]) -> list[Chunk]:
        """The oldest chunk of each. They were all cut to one size."""
        cuts = {stream: stream.undecoded.popleft() for stream in streams}
        self._begin([stream for stream in streams if stream not in self._places])
        audio = self._run({one: self._latent(cut) for one, cut in cuts.items() if cut.latents})
        chunks = []
        for stream, cut in cuts.items():
            samples = audio.get(stream, np.zeros(0, np.float32))
            samples = samples[: len(cut.codes) * self._codec.frame_samples]
            chunks.append(Chunk(stream.index, samples, cut.codes, cut.finish_reason))
            stream.decoded_frames += len(cut.codes)
        return chunks

    def release(self, stream: Stream) -> None:
        with self._lock:
            if stream in self._places:
                bank, slot = self._places.pop(stream)
                self._free[bank].append(slot)
                if len(self._free[bank]) == bank.count:
                    del self._free[bank]
                    self._pool.give_back(bank)

    def _latent(self, cut: Frames) -> Samples:
        """Codecs are causal, so filling up a last chunk changes none of its audio."""
        missing = cut.size - len(cut.latents) if self._shares else 0
        return np.array(cut.latents + cut.latents[-1:] * missing)

    def _begin(self, streams: list[Stream]) -> None:
        with self._lock:
            for stream in streams:
                roomy = (bank for bank, free in self._free.items() if free and self._shares)
                bank = next(roomy, None) or self._take_bank(stream)
                self._places[stream] = bank, self._free[bank].pop()
        for bank, slots in self._by_bank(streams).items():
            bank.clear(list(slots))
        for stream in streams:
            primer = stream.job.primer
            while primer is not None and (size := len(primer)):
                size = max(n for n in CHUNK_FRAMES if n <= size) if self._shares else size
                self._run({stream: primer[:size]})
                primer = primer[size:]

    def _take_bank(self, stream: Stream) -> Slots:
        if self._shares:
            bank = self._pool.take("decode", self._room, self._codec.window_rows)
        else:
            job = stream.job
            most = job.max_frames + (0 if job.primer is None else len(job.primer))
            bank = self._pool.take("decode", 1, self._codec.ring_rows(most))
        self._free[bank] = list(range(bank.count))
        return bank

    def _run(self, latents: dict[Stream, Samples]) -> dict[Stream, Samples]:
        audio = {}
        for bank, slots in self._by_bank(list(latents)).items():
            inputs = [{"latent": latents[stream][None]} for stream in slots.values()]
            outputs = bank.advance_each(list(slots), inputs)
            for stream, output in zip(slots.values(), outputs, strict=True):
                audio[stream] = output["samples"][0]
        return audio

    def _by_bank(self, streams: list[Stream]) -> dict[Slots, dict[int, Stream]]:
        banks: defaultdict[Slots, dict[int, Stream]] = defaultdict(dict)
        for stream in streams:
            bank, slot = self._places[stream]
            banks[bank][slot] = stream
        return banks
