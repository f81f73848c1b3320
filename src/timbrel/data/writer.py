"""Writing the packed format that `Dataset` reads."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from timbrel.codecs.catalogue import CodecSpec
from timbrel.data import dataset
from timbrel.data.clip import Clip
from timbrel.storage import write_settings


def write_dataset(folder: Path, clips: Iterable[Clip], codec: CodecSpec, codebooks: int) -> None:
    """Pack `clips`, all of which have codes, into the new folder `folder`."""
    folder.mkdir()
    rows, kept = [], []
    speakers: dict[str, int] = {}
    languages: dict[str, int] = {}
    digest = hashlib.sha256()
    frames = 0
    with (
        (folder / dataset.CODES_FILE).open("wb") as codes,
        (folder / dataset.TEXT_FILE).open("wb") as text,
    ):
        for clip in clips:
            assert clip.codes is not None
            name, words = clip.id.encode(), clip.text.encode()
            speaker = speakers.setdefault(clip.speaker, len(speakers))
            language = languages.setdefault(clip.language, len(languages))
            sentence = dataset.sentence_hash(clip.text)
            rows.append(
                (
                    frames,
                    len(clip.codes),
                    text.tell(),
                    len(name),
                    len(words),
                    speaker,
                    language,
                    sentence,
                )
            )
            packed = clip.codes[:, :codebooks].astype("<u2").tobytes()
            codes.write(packed)
            text.write(name + words)
            digest.update(packed + words)
            frames += len(clip.codes)
            kept.append(replace(clip, codes=None))
    emotions = sorted({name for clip in kept for name in clip.emotions})
    traits = sorted({name for clip in kept for name in clip.traits})
    controls = [
        [c.emotions.get(n, 0) for n in emotions] + [c.traits.get(n, 0) for n in traits]
        for c in kept
    ]
    np.save(folder / dataset.INDEX_FILE, np.array(rows, dataset.INDEX_ROW))
    np.save(folder / dataset.CONTROLS_FILE, np.array(controls, "<f2"))
    info = dataset.DatasetInfo(
        codec=codec.name,
        codec_revision=codec.revision,
        codebooks=codebooks,
        clips=len(rows),
        frames=frames,
        seconds=frames / codec.frame_rate,
        skipped=0,
        speakers=list(speakers),
        languages=list(languages),
        emotions=emotions,
        traits=traits,
        digest=digest.hexdigest(),
    )
    write_settings(info, folder / dataset.INFO_FILE)
