"""Cutting long or untranscribed recordings into clips, with a manifest to correct."""

import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from statistics import mode
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import soundfile
import torch

from timbrel.audio.pauses import Span, SpeechDetector, cut_at_pauses
from timbrel.audio.reading import Recording, UnreadableAudio, open_audio, resample
from timbrel.audio.signal import SPEECH_RMS, Samples
from timbrel.data.alignment import align
from timbrel.data.clip import BadClip, Clip, Reason
from timbrel.data.labels import format_named, plain_text
from timbrel.data.options import Options
from timbrel.data.sources.rows import LEFT_OUT_COLUMN
from timbrel.data.spreadsheet import table_writer
from timbrel.data.survey import fingerprint
from timbrel.data.workspace import Workspace
from timbrel.evaluation.recogniser import DEFAULT_RECOGNISER, SAMPLE_RATE, Recogniser
from timbrel.storage import atomic

_PIECE_SECONDS = 15
_PIECES_AT_ONCE = 8
_COLUMNS = ("id", "text", LEFT_OUT_COLUMN, "speaker", "language", "emotion", "traits", "cut_from")

ManifestRow = dict[str, str]


class _Tape:
    """A decoded recording in a scratch file, so that any span can be read and none is held."""

    def __init__(self, recording: Recording, file: IO[bytes]) -> None:
        self._file = file
        length, energy, self.peak = 0, 0.0, 0.0
        with open_audio(recording) as stream:
            self.rate = stream.rate
            for block in stream.blocks:
                file.write(block.tobytes())
                length += len(block)
                energy += float(np.square(block, dtype=np.float64).sum())
                self.peak = max(self.peak, float(np.abs(block).max()))
        if not energy:
            raise BadClip(Reason.SILENT, "The recording is silent.")
        self.seconds = length / self.rate
        self._gain = np.float32(SPEECH_RMS / np.sqrt(energy / length))

    def read(self, span: Span) -> Samples:
        first, last = (round(time * self.rate) for time in span)
        self._file.seek(4 * first)
        return np.frombuffer(self._file.read(4 * (last - first)), np.float32)

    def read_at_speech_level(self, span: Span) -> Samples:
        return self.read(span) * self._gain


class Cutter:
    def __init__(self, options: Options, workspace: Workspace, device: torch.device) -> None:
        self._options, self._workspace, self._device = options, workspace, device

    def cut(self, clip: Clip, place: int, text_language: str) -> None:
        """Write the pieces of the recording at `place` in the source, unless that is done."""
        result = self._scratch(clip, place, "rows")
        if result.exists():
            return
        assert clip.audio is not None
        try:
            with TemporaryFile(dir=self._workspace.work) as file:
                rows = list(self._pieces(clip, place, text_language, _Tape(clip.audio, file)))
        except (BadClip, UnreadableAudio) as error:
            reason = error.reason if isinstance(error, BadClip) else Reason.UNREADABLE
            rows = [_row(clip, clip.id, clip.text, f"{reason}: {error}", clip.origin)]
        _write_json(result, rows)

    def write_manifest(self, recordings: Iterable[tuple[int, Clip]]) -> None:
        with table_writer(self._workspace.cut_manifest, _COLUMNS) as add_row:
            for place, clip in recordings:
                for row in json.loads(self._scratch(clip, place, "rows").read_bytes()):
                    add_row(row[column] for column in _COLUMNS)

    def _pieces(self, clip: Clip, place: int, language: str, tape: _Tape) -> Iterator[ManifestRow]:
        most = self._options.max_seconds
        longest = min(_PIECE_SECONDS, most)
        speech = self._detector.find_speech(
            tape.read_at_speech_level, tape.rate, tape.seconds, longest
        )
        spans = cut_at_pauses(speech, tape.seconds, longest)
        if not spans:
            raise BadClip(Reason.NOISE, "No speech was found in the recording.")
        heard = list(self._listen(clip, place, language, tape, spans))
        pieces = [(span, text, "") for span, text in zip(spans, heard, strict=True)]
        if clip.text:
            pieces = []
            for passage in align(clip.text, heard, language):
                span = (spans[passage.pieces[0]][0], spans[passage.pieces[-1]][1])
                problem = ""
                if not passage.agrees:
                    said = " ".join(heard[at] for at in passage.pieces)
                    problem = (
                        f"{Reason.UNALIGNED}: The text differs from what was heard: {said:.500}"
                    )
                elif span[1] - span[0] > most:
                    problem = f"{Reason.UNALIGNED}: No pause within {most:g} s was safe to cut at."
                pieces.append((span, passage.text, problem))
        stem = re.sub(r"[^\w-]+", "_", clip.id)[-40:]
        for number, (span, text, problem) in enumerate(pieces, 1):
            name = f"{stem}-{place + 1}-{number:04}"
            self._write_flac(name, tape, span)
            yield _row(
                clip, name, text, problem, f"{clip.id} from {span[0]:.2f} to {span[1]:.2f} s"
            )

    def _listen(
        self, clip: Clip, place: int, language: str, tape: _Tape, spans: list[Span]
    ) -> Iterator[str]:
        def sound(first: int) -> list[Samples]:
            batch = map(tape.read_at_speech_level, spans[first : first + _PIECES_AT_ONCE])
            return [resample(samples, tape.rate, SAMPLE_RATE) for samples in batch]

        if language == "und":  # Decided once, as Whisper would translate a piece that it misjudged.
            language = mode(self._recogniser.detect_language(sound(0)))
        if not self._recogniser.knows(language):
            raise BadClip(
                Reason.UNALIGNED if clip.text else Reason.NO_TEXT,
                f"{self._recogniser.name} does not know the language {language}. Cut and "
                "transcribe the recording yourself, or keep it whole with a larger --max-seconds.",
            )
        for first in range(0, len(spans), _PIECES_AT_ONCE):
            saved = self._scratch(clip, place, f"heard-{first}")
            if not saved.exists():
                _write_json(saved, self._recogniser.transcribe(sound(first), language))
            yield from map(plain_text, json.loads(saved.read_bytes()))

    def _write_flac(self, name: str, tape: _Tape, span: Span) -> None:
        samples = tape.read(span)
        if tape.peak > 1.5:  # Floating-point files may pass full scale without being clipped.
            samples = samples / np.float32(tape.peak)
        encoded = io.BytesIO()  # libsndfile would hide a full disk behind an error of its own.
        soundfile.write(encoded, samples.clip(-1, 1), tape.rate, "PCM_24", format="FLAC")
        with atomic(self._workspace.cut_manifest.parent / "wavs" / f"{name}.flac") as partial:
            partial.write_bytes(encoded.getvalue())

    def _scratch(self, clip: Clip, place: int, kind: str) -> Path:
        key = hashlib.sha256(fingerprint(clip) + self._options.model_dump_json().encode())
        return self._workspace.work / f"{place}-{key.hexdigest()[:16]}-{kind}.json"

    @cached_property
    def _detector(self) -> SpeechDetector:
        return SpeechDetector()

    @cached_property
    def _recogniser(self) -> Recogniser:
        return Recogniser(self._options.recogniser or DEFAULT_RECOGNISER, str(self._device))


def _row(clip: Clip, name: str, text: str, problem: str, cut_from: str) -> ManifestRow:
    labels = (clip.speaker, clip.language, format_named(clip.emotions), format_named(clip.traits))
    return dict(zip(_COLUMNS, (name, text, problem, *labels, cut_from), strict=True))


def _write_json(path: Path, value: object) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(value), encoding="utf-8")
