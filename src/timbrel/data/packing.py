"""Joining the finished parts into the dataset and its list of skipped clips."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from timbrel.data.clip import Clip, Reason, Skip
from timbrel.data.dataset import DatasetInfo
from timbrel.data.options import Options
from timbrel.data.parts import Encoded, Part
from timbrel.data.spreadsheet import table_writer
from timbrel.data.traits import TraitScale
from timbrel.data.workspace import SKIPPED_FILE, Workspace
from timbrel.data.writer import write_dataset
from timbrel.errors import TimbrelError
from timbrel.storage import atomic


def pack(
    parts: Sequence[Part], workspace: Workspace, options: Options, source_digest: str
) -> DatasetInfo:
    # One odd clip with few codebooks must not cost every other clip its own.
    widths = Counter(width for part in parts for width in part.widths())
    codebooks = min(widths, key=lambda width: (-widths[width], width), default=options.codebooks)
    scale = TraitScale(e for e in _compared(parts, codebooks, options) if isinstance(e, Encoded))
    skipped: Counter[str] = Counter()
    first_skip: list[Skip] = []
    staged, skipped_file = workspace.staging(), workspace.folder / SKIPPED_FILE

    with table_writer(skipped_file, ["id", "reason", "detail", "origin", "text"]) as add_row:

        def kept(entries: Iterable[Encoded | Skip]) -> Iterator[Clip]:
            for entry in entries:
                if isinstance(entry, Encoded):
                    yield scale.apply(entry)
                else:
                    skipped[entry.reason.value] += 1
                    first_skip[:] = first_skip or [entry]
                    add_row([entry.id, entry.reason, entry.detail, entry.origin, entry.text])

        with atomic(staged) as folder:
            clips = kept(_compared(parts, codebooks, options))
            info = write_dataset(folder, clips, options.spec, codebooks)

    if not info.clips:
        workspace.discard_work()
        cause = "".join(f"{skip.origin}: {skip.detail} " for skip in first_skip)
        raise TimbrelError(f"No clip is usable. {cause}Every cause is listed in {skipped_file}.")
    info = info.model_copy(
        update={
            "skipped": skipped.total(),
            "skipped_by_reason": dict(skipped.most_common()),
            "source_digest": source_digest,
            "measured_traits": scale.names,
            "levels": scale.levels,
        }
    )
    workspace.publish(staged, info)
    return info


def _compared(parts: Sequence[Part], codebooks: int, options: Options) -> Iterator[Encoded | Skip]:
    """Apply the checks that need the other clips."""
    first_with_sound: dict[str, str] = {}
    for part in parts:
        for result in part.read():
            if isinstance(result, Skip):
                yield result
                continue
            clip = result.clip
            assert isinstance(clip.codes, np.ndarray)
            if (width := clip.codes.shape[1]) < codebooks:
                yield clip.skip(
                    Reason.BAD_CODES, f"It has {width} codebooks, where most have {codebooks}."
                )
            elif Reason.DUPLICATE not in options.keep and result.sound_hash in first_with_sound:
                original = first_with_sound[result.sound_hash]
                yield clip.skip(Reason.DUPLICATE, f"Its sound is the same as that of {original}.")
            else:
                first_with_sound[result.sound_hash] = clip.id
                yield result
