"""One run of `prepare`: survey the source, cut what needs it, encode part by part, and pack."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar

from timbrel.data.clip import Clip, Entry, Skip
from timbrel.data.codes import codebooks_come_first
from timbrel.data.cutting import Cutter
from timbrel.data.dataset import Dataset, DatasetInfo
from timbrel.data.encoding import Encoder
from timbrel.data.english import EnglishEvidence
from timbrel.data.options import Options
from timbrel.data.packing import pack
from timbrel.data.parts import Part, in_parts, part_key
from timbrel.data.report import Report
from timbrel.data.sources.layout import Source, read_manifest
from timbrel.data.survey import Survey, fingerprint, require_text, survey
from timbrel.data.workspace import Job, Workspace
from timbrel.errors import TimbrelError
from timbrel.nn.ranks import Ranks


class Preparation:
    def __init__(
        self,
        source: Source,
        workspace: Workspace,
        options: Options,
        ranks: Ranks,
    ) -> None:
        self._source, self._workspace, self._options = source, workspace, options
        self._ranks = ranks
        self._report = Report(quiet=not ranks.leads)
        self._english = EnglishEvidence()
        # A stray clip without text among transcribed ones is listed, not given to Whisper unasked.
        self._transcribes = options.transcribe or not (
            source.has_manifest or any(isinstance(e, Clip) and e.text for e in source.entries())
        )

    def run(self) -> DatasetInfo:
        workspace, ranks = self._workspace, self._ranks
        found = self._survey()
        job = Job(source=self._source.location, source_digest=found.digest, options=self._options)
        workspace.check_owner(job)
        # The leader decides each branch, as machines may see new files at different moments.
        if ranks.as_leader_says(workspace.finished(self._digest(found)) is not None):
            self._report.say("This dataset is already prepared.")
            workspace.discard_work()  # which a kill at the last moment leaves behind
        else:
            with workspace.claimed(job) if ranks.leads else nullcontext():
                needs_cutting = bool(found.to_cut) and not workspace.cut_manifest.exists()
                if ranks.as_leader_says(needs_cutting):
                    self._cut(found)
                digest = self._digest(found)
                parts = self._encode(found)
                ranks.wait()
                if ranks.leads:
                    with self._report.progress("Packing", None):
                        pack(parts, workspace, self._options, digest)
                ranks.wait()
        info = Dataset(workspace.folder).info
        self._report.summarise(info, workspace, guessed_language=self._english.texts > 0)
        return info

    def _survey(self) -> Survey:
        with self._report.progress("Reading the source", None) as advance:
            found = survey(_counted(self._entries(), advance), self._options, self._english)
        if found.usable:
            return found
        skip = found.first_skip
        cause = f"{skip.origin}: {skip.detail}" if skip else "It has no recordings or no rows."
        raise TimbrelError(f"{self._source.location} has no usable clip. {cause}")

    def _cut(self, found: Survey) -> None:
        def recordings() -> Iterator[tuple[int, Clip]]:
            for place, entry in enumerate(self._entries()):
                if place in found.to_cut and isinstance(entry, Clip):
                    yield place, entry

        self._report.say(f"Recordings that are long or have no transcript: {len(found.to_cut):,}.")
        cutter = Cutter(self._options, self._workspace, self._ranks.device)
        with self._report.progress("Cutting and transcribing", len(found.to_cut)) as advance:
            for number, (place, clip) in enumerate(_counted(recordings(), advance)):
                if self._ranks.owns(number):
                    cutter.cut(
                        clip, place, self._language(clip) if clip.text else clip.language or "und"
                    )
        self._ranks.wait()
        if self._ranks.leads:
            cutter.write_manifest(recordings())
        self._ranks.wait()

    def _encode(self, found: Survey) -> list[Part]:
        def entries() -> Iterator[Entry]:
            yield from (e for place, e in enumerate(self._entries()) if place not in found.to_cut)
            yield from self._cut_entries()

        total = found.entries - len(found.to_cut)
        for entry in self._cut_entries():
            total += 1
            if isinstance(entry, Clip) and not entry.language:
                self._english.add(entry.text)
        transposed = codebooks_come_first(found.code_files, self._options.spec)
        encoder = Encoder(self._options, self._ranks.device, transposed)
        parts, reused = [], 0
        with self._report.progress("Encoding", total) as advance:
            for number, clips in enumerate(in_parts(map(self._with_defaults, entries()))):
                parts.append(Part(self._workspace.work, number))
                if not self._ranks.owns(number):
                    advance(len(clips))
                elif parts[-1].has_key(key := part_key(clips, self._options)):
                    advance(len(clips))
                    reused += len(clips)
                else:
                    parts[-1].write(key, encoder.encode(clips, advance))
        if reused:
            self._report.say(f"Resumed: {reused:,} of {total:,} clips were already encoded.")
        return parts

    def _entries(self) -> Iterator[Entry]:
        for entry in self._source.entries():
            yield require_text(self._with_options(entry), self._transcribes)

    def _cut_entries(self) -> Iterator[Entry]:
        if self._workspace.cut_manifest.exists():
            for entry in read_manifest(self._workspace.cut_manifest):
                yield require_text(entry, transcribe=False)

    def _digest(self, found: Survey) -> str:
        """Of the source, and of the cut clips' manifest as the user has corrected it."""
        digest = hashlib.sha256(found.digest.encode())
        for entry in self._cut_entries():
            digest.update(fingerprint(entry))
        return digest.hexdigest()

    def _with_options(self, entry: Entry) -> Entry:
        if isinstance(entry, Skip):
            return entry
        options = self._options
        return replace(
            entry,
            speaker=options.speaker or entry.speaker,
            language=options.language or entry.language,
            emotions=options.emotions or entry.emotions,
            traits=entry.traits | options.traits,
        )

    def _with_defaults(self, entry: Entry) -> Entry:
        if isinstance(entry, Skip):
            return entry
        speaker = entry.speaker or self._source.name
        return replace(entry, speaker=speaker, language=self._language(entry))

    def _language(self, clip: Clip) -> str:
        return clip.language or self._english.language_of(clip.text)


_Item = TypeVar("_Item")


def _counted(items: Iterable[_Item], advance: Callable[[int], None]) -> Iterator[_Item]:
    for item in items:
        yield item
        advance(1)
