"""Writing the packed format that `Dataset` reads, holding one clip in memory at a time."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from timbrel.codecs.catalogue import CodecSpec
from timbrel.data import dataset
from timbrel.data.clip import Clip
from timbrel.data.codes import checked_codes
from timbrel.errors import TimbrelError
from timbrel.models.delivery import LARGEST_CONTROL
from timbrel.storage import write_settings


def write_dataset(
    folder: Path, clips: Iterable[Clip], codec: CodecSpec, codebooks: int
) -> dataset.DatasetInfo:
    """Pack `clips`, all of which have codes, into the new folder `folder`."""
    folder.mkdir()
    speakers: dict[str, int] = {}
    languages: dict[str, int] = {}
    emotions: set[str] = set()
    traits: set[str] = set()
    count = frames = 0
    # The shapes of the last two are known only at the end, so they wait in scratch files.
    with (
        (folder / dataset.CODES_FILE).open("wb") as codes,
        (folder / dataset.TEXT_FILE).open("wb") as text,
        TemporaryFile(dir=folder) as rows,
        TemporaryFile(dir=folder) as controls,
    ):
        for clip in clips:
            packed = checked_codes(clip.codes, codec, codebooks)[:, :codebooks]
            name, words = clip.id.encode(), clip.text.encode()
            speaker = speakers.setdefault(clip.speaker, len(speakers))
            language = languages.setdefault(clip.language, len(languages))
            place = (frames, len(packed), text.tell(), len(name), len(words))
            row = (*place, speaker, language, dataset.sentence_hash(clip.text))
            rows.write(np.array(row, dataset.INDEX_ROW).tobytes())
            controls.write(json.dumps([clip.emotions, clip.traits]).encode() + b"\n")
            codes.write(packed.tobytes())
            text.write(name + words)
            emotions.update(clip.emotions)
            traits.update(clip.traits)
            count, frames = count + 1, frames + len(packed)
        with (folder / dataset.INDEX_FILE).open("wb") as index:
            _write_header(index, dataset.INDEX_ROW, (count,))
            rows.seek(0)
            shutil.copyfileobj(rows, index)
        controls.seek(0)
        _write_controls(folder, controls, count, sorted(emotions), sorted(traits))

    info = dataset.DatasetInfo(
        codec=codec.name,
        codec_revision=codec.revision,
        codebooks=codebooks,
        clips=count,
        frames=frames,
        seconds=frames / codec.frame_rate,
        skipped=0,
        speakers=list(speakers),
        languages=list(languages),
        emotions=sorted(emotions),
        traits=sorted(traits),
        digest="",
    )
    info = info.model_copy(update={"digest": _digest(folder, info)})
    write_settings(info, folder / dataset.INFO_FILE)
    return info


def _write_header(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def _write_controls(
    folder: Path, lines: Iterable[bytes], count: int, emotions: list[str], traits: list[str]
) -> None:
    with (folder / dataset.CONTROLS_FILE).open("wb") as file:
        _write_header(file, np.dtype("<f2"), (count, len(emotions) + len(traits)))
        for strengths, values in map(json.loads, lines):
            row = [strengths.get(n, 0) for n in emotions] + [values.get(n, 0) for n in traits]
            if not all(abs(value) <= LARGEST_CONTROL for value in row):
                raise TimbrelError(f"The conditioning {strengths | values} does not fit float16.")
            file.write(np.array(row, "<f2").tobytes())


def _digest(folder: Path, info: dataset.DatasetInfo) -> str:
    names = [info.codec_revision, info.speakers, info.languages, info.emotions, info.traits]
    digest = hashlib.sha256(json.dumps(names).encode())
    for name in dataset.ARRAY_FILES:
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
