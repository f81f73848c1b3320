"""Rebuild the starter from public sources. Running it again resumes. See README.md."""

import argparse
import json
import random
import tarfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from urllib.request import urlretrieve

from blends import Blender
from package import package
from pronunciations import write_lexicon
from script import FILELISTS, lines_to_read, read_prose, sentence_key
from teach import TEACHERS, Teacher, read_aloud

import timbrel
from timbrel.data.clip import Clip
from timbrel.data.sources.layout import open_source
from timbrel.evaluation.sentences import built_in_sentences, read_sentences
from timbrel.storage import atomic
from timbrel.training.strength import trial_sentences

HERE = Path(__file__).parent
BENCHMARKS = HERE.parent.parent / "benchmarks"
GITHUB = "https://raw.githubusercontent.com"
MELLOTRON = f"{GITHUB}/NVIDIA/mellotron/d5362ccae23984f323e3cb024a01ec1de0493aff/filelists"
SOURCES = (
    *(f"{MELLOTRON}/{name}" for name in FILELISTS),
    f"{GITHUB}/cmusphinx/cmudict/0f8072f814306c5ee4fbf992ed853601b12c01f9/cmudict.dict",
    "https://www.openslr.org/resources/31/train-clean-5.tar.gz",
)
HOURS = {"prose": 8.6, "varied": 9.0, "blends": 1.0}  # for each teacher
PROSE_LINES, BLEND_LINES = 12_400, 1500
CODEBOOKS = 32  # the undrawn ones sharpen the estimate of their sum, at no cost in synthesis
KEPT_FOR_TESTING = "26"  # a LibriSpeech speaker


def download(sources: Path) -> None:
    for url in SOURCES:
        if not (path := sources / url.rpartition("/")[2]).exists():
            with atomic(path) as partial:
                urlretrieve(url, partial)


def teach(speaker: str, work: Path, scale: float) -> None:
    """The teachers take turns at the lines of two scripts, so that none is read twice."""
    sources, turn = work / "sources", list(TEACHERS).index(speaker)
    tests = [line for file in BENCHMARKS.glob("*.txt") for line in read_sentences(file)]
    evaluated = set(map(sentence_key, (*tests, *built_in_sentences(), *trial_sentences())))
    prose = [
        text for text in read_prose(sources, longest=150) if sentence_key(text) not in evaluated
    ]
    prose = random.Random(0).sample(prose, PROSE_LINES)
    varied = lines_to_read(sources, evaluated | set(map(sentence_key, prose)), seed=0)
    lines, teacher, blender = islice(varied, turn, None, 2), Teacher(speaker), Blender()
    parts = {
        "prose": (prose[turn::2], teacher.take),
        "blends": (list(islice(lines, BLEND_LINES)), blender.take),
        "varied": (lines, teacher.varied_take),
    }
    for part, (texts, take) in parts.items():
        read_aloud(take, texts, HOURS[part] * scale, work / f"{speaker}-{part}")


def list_real_speech(work: Path) -> Path:
    """A manifest of Mini LibriSpeech."""
    folder = work / "real"
    if not (manifest := folder / "clips.jsonl").exists():
        with tarfile.open(work / "sources" / "train-clean-5.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        entries = open_source(folder).entries()
        clips = [e for e in entries if isinstance(e, Clip) and e.speaker != KEPT_FOR_TESTING]
        rows = (
            {"audio": str(c.audio), "text": c.text, "speaker": f"libri_{c.speaker}"} for c in clips
        )
        manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for downloads, audio and the run")
    parser.add_argument("--scale", type=float, default=1.0, help="of the synthetic hours")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    download(work / "sources")
    write_lexicon(work / "sources" / "cmudict.dict", work / "lexicon.dict")
    with ProcessPoolExecutor(len(TEACHERS), get_context("spawn")) as pool:
        for task in [pool.submit(teach, speaker, work, arguments.scale) for speaker in TEACHERS]:
            task.result()
    manifests = [work / f"{s}-{part}" / "clips.jsonl" for part in HOURS for s in TEACHERS]
    datasets = []
    for manifest in (*manifests, list_real_speech(work)):
        datasets.append(work / "datasets" / manifest.parent.name)
        timbrel.prepare(manifest, datasets[-1], language="en", codebooks=CODEBOOKS)
    run = timbrel.train(
        datasets,
        work / "run",
        config=HERE / "train.toml",
        lexicon=work / "lexicon.dict",
        steps=arguments.steps,
    )
    package(run, work / "starter")


if __name__ == "__main__":
    main()
