"""From a source of recordings to a packed dataset."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from timbrel.audio.reading import read_audio
from timbrel.audio.signal import normalise_loudness
from timbrel.codecs.catalogue import find_codec, load_codec
from timbrel.data.clip import Clip
from timbrel.data.dataset import Dataset, DatasetInfo
from timbrel.data.writer import write_dataset
from timbrel.errors import TimbrelError
from timbrel.nn.devices import choose_device, fast_dtype
from timbrel.storage import atomic


def prepare(
    source: str | Path,
    output: str | Path,
    *,
    codec: str | None = None,
    language: str | None = None,
    speaker: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> DatasetInfo:
    source, output = Path(source), Path(output)
    if output.exists():
        raise TimbrelError(f"{output} exists already. Choose another folder.")
    if threads:
        torch.set_num_threads(threads)
    spec, where = find_codec(codec or "mimi"), choose_device(device)
    manifest = source / "metadata.csv" if source.is_dir() else source

    def clips() -> Iterator[Clip]:
        encoder = None
        for number, line in enumerate(manifest.read_text("utf-8-sig").splitlines(), 1):
            if manifest.suffix == ".csv":
                name, *_, text = line.split("|")
                row = {"id": name, "text": text, "audio": next(source.glob(f"wavs/{name}.*"))}
                row["audio"] = row["audio"].resolve()
            else:
                row = json.loads(line)
            if "codes" in row:
                if codec is None:
                    raise TimbrelError(f"{manifest} holds ready codes. Name their --codec.")
                codes = np.array(row["codes"])
            else:
                encoder = encoder or load_codec(spec.name).to(where).compute_in(fast_dtype(where))
                audio = read_audio(manifest.parent / row["audio"], spec.sample_rate)
                batch = torch.from_numpy(normalise_loudness(audio))[None].to(where)
                codes = encoder.encode(batch, spec.default_codebooks)[0].cpu().numpy()
            yield Clip(
                str(row.get("id", number)),
                row["text"],
                speaker or row.get("speaker", manifest.resolve().parent.name),
                language or row.get("language", "und"),
                f"{manifest}:{number}",
                codes=codes,
                traits=row.get("traits", {}),
            )

    with atomic(output) as partial:
        write_dataset(partial, clips(), spec, spec.default_codebooks)
    return Dataset(output).info
