"""Choosing and reading the real clips that a voice is compared with."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from timbrel.audio.reading import Recording, UnreadableAudio, decode, duration, open_audio
from timbrel.audio.signal import Samples
from timbrel.codecs.catalogue import find_codec
from timbrel.data.checks import check_sound
from timbrel.data.clip import BadClip, Clip, Codes, Reason, Skip
from timbrel.data.dataset import INFO_FILE, Dataset, sentence_hash, sentence_letters
from timbrel.data.sources.layout import open_source
from timbrel.data.workspace import JOB_FILE, Job
from timbrel.errors import TimbrelError
from timbrel.storage import read_settings

FEWEST_HELD_OUT = 4  # With fewer, other clips are added.
_LONGEST_SECONDS, _PIECE_SECONDS = 30, 8


@dataclass(frozen=True)
class RealClip:
    id: str
    text: str  # "" if unknown
    language: str
    is_held_out: bool
    sound: tuple[Samples, int] | None  # samples and their rate
    codes: Codes | None = None  # where there is no sound


class Recordings:
    """A source, a dataset, or both: then the dataset lists the clips and the source has the sound.

    `held_out` has the hashes of sentences. `unseen` is those of `sentences` that no other clip has.
    """

    def __init__(
        self,
        source: str | Path,
        dataset: str | Path | None,
        held_out: Collection[int],
        sentences: Sequence[str],
    ) -> None:
        is_dataset = (Path(source).expanduser() / INFO_FILE).is_file()
        folder = dataset or (source if is_dataset else None)
        self.dataset = Dataset(Path(folder).expanduser()) if folder else None
        self.codec = self.dataset.info.codec if self.dataset else None
        self.name, self._held_out = str(source), set(held_out)
        self._source = None if is_dataset else source
        self._clips = self._dataset_clips if self.dataset else _source_clips(source, None)
        self.languages: dict[str, Counter[str]] = defaultdict(Counter)  # of each speaker's clips
        unseen = {sentence_letters(text): text for text in sentences}
        for clip in self._clips():
            self.languages[clip.speaker][clip.language] += 1
            if not self._is_held_out(clip):
                letters = sentence_letters(clip.text)
                unseen = {key: text for key, text in unseen.items() if key not in letters}
        self.unseen = list(unseen.values())

    def minutes(self, speaker: str) -> float | None:
        """How much of the speaker there is. Only a dataset knows without reading every file."""
        if not self.dataset:
            return None
        index, info = self.dataset.index, self.dataset.info
        frames = index["frames"][index["speaker"] == info.speakers.index(speaker)].sum()
        return float(frames / info.frames * info.seconds / 60)

    def choose(self, speakers: Iterable[str], most: int) -> dict[str, list[RealClip]]:
        """Up to `most` clips of each speaker: only held-out ones, if there are enough."""
        candidates: dict[str, list[Clip]] = {speaker: [] for speaker in speakers}
        for clip in self._clips():
            if (clips := candidates.get(clip.speaker)) is not None:
                clips.append(clip)
                if len(clips) > 8 * most:
                    clips[:] = sorted(clips, key=self._rank)[: 4 * most]
        originals = self._originals([clip for clips in candidates.values() for clip in clips])
        chosen = {}
        for speaker, clips in candidates.items():
            ranked = sorted(clips, key=self._rank)
            found = list(islice((r for c in ranked for r in self._read(c, originals)), most))
            if not found:
                raise TimbrelError(
                    f"{self.name} has no readable speech of {speaker}. "
                    "`timbrel prepare` lists what is wrong with each recording."
                )
            held_out = [clip for clip in found if clip.is_held_out]
            chosen[speaker] = held_out if len(held_out) >= FEWEST_HELD_OUT else found
        return chosen

    def _is_held_out(self, clip: Clip) -> bool:
        return bool(self._held_out) and sentence_hash(clip.text) in self._held_out

    def _rank(self, clip: Clip) -> tuple[bool, int]:
        """Hashes are in random order, so the lowest are a fair sample of all sessions."""
        return not self._is_held_out(clip), sentence_hash(clip.id)

    def _dataset_clips(self) -> Iterator[Clip]:
        assert self.dataset
        for one in map(self.dataset.__getitem__, range(len(self.dataset))):
            yield Clip(one.id, one.text, one.speaker, one.language, one.id, codes=one.codes)

    def _originals(self, wanted: Sequence[Clip]) -> dict[tuple[str, str], list[Clip]]:
        """The source's clips that have the id and text of a dataset's clip."""
        found: dict[tuple[str, str], list[Clip]] = {(clip.id, clip.text): [] for clip in wanted}
        if self.dataset and self._source:
            with suppress(TimbrelError, OSError):  # Codes stand in, and the report says so.
                job = self.dataset.folder / JOB_FILE
                include = read_settings(Job, job).options.include if job.is_file() else None
                for clip in _source_clips(self._source, include)():
                    found.get((clip.id, clip.text), []).append(clip)
        return found

    def _read(self, clip: Clip, originals: dict[tuple[str, str], list[Clip]]) -> Iterator[RealClip]:
        real = RealClip(clip.id, clip.text, clip.language, self._is_held_out(clip), None)
        if self.dataset:
            codes, spec = np.asarray(clip.codes), find_codec(self.dataset.info.codec)
            namesakes = originals[clip.id, clip.text]
            for other in [c for c in namesakes if c.speaker == clip.speaker] or namesakes:
                with suppress(UnreadableAudio):
                    # The codes are shorter if pauses were cut out, and never much longer.
                    if other.audio and duration(other.audio) * spec.frame_rate > len(codes) - 3:
                        yield replace(real, sound=decode(other.audio))
                        return
            yield replace(real, codes=codes)
        elif clip.audio:
            with suppress(UnreadableAudio):
                is_long = duration(clip.audio) > _LONGEST_SECONDS
                for sound in _pieces(clip.audio) if is_long else [decode(clip.audio)]:
                    with suppress(BadClip):
                        check_sound(*sound, keep=[Reason.CLIPPED])
                        yield replace(real, sound=sound, text="" if is_long else real.text)


def _source_clips(location: str | Path, include: str | None) -> Callable[[], Iterator[Clip]]:
    source = open_source(location, include=include)

    def clips() -> Iterator[Clip]:
        cause, is_empty = "It has no recordings or no rows.", True
        try:
            for entry in source.entries():
                if isinstance(entry, Skip):
                    cause = f"{entry.origin}: {entry.detail}"
                else:
                    is_empty = False
                    yield replace(entry, speaker=entry.speaker or source.name)
            if is_empty:
                raise TimbrelError(f"{source.location} has no usable clip. {cause}")
        except TimbrelError as error:  # Its remedy may be an option of `prepare`.
            raise TimbrelError(
                f"{error} You can also run `timbrel prepare` and give its dataset to --recordings."
            ) from None

    return clips


def _pieces(recording: Recording) -> Iterator[tuple[Samples, int]]:
    """Pieces of a long recording, which is read only as far as they are taken."""
    with open_audio(recording) as stream:
        size, rest = _PIECE_SECONDS * stream.rate, np.zeros(0, np.float32)
        for block in stream.blocks:
            rest = np.concatenate([rest, block])
            while len(rest) >= size:
                yield rest[:size].copy(), stream.rate
                rest = rest[size:]
