"""BedVibe-TTS records and their code files."""

import json
from pathlib import PureWindowsPath

import numpy as np
import pytest
import torch
from sources_for_tests import made_up_codes, read, skipped, write, write_records

from timbrel.data.dataset import Dataset
from timbrel.data.prepare import prepare
from timbrel.errors import TimbrelError

EMOTIONS = ["Angry", "Happy", "Neutral", "Scared", "Shouting", "Whisper"]
TAKES = [f"{speaker}/Greek/{emotion}/0437" for speaker in ("ann", "bob") for emotion in EMOTIONS]


def record(**changes):
    paths = [str(PureWindowsPath("D:/corpus/tokens", f"{take}.pt")) for take in TAKES]
    return {
        "id": 437,
        "text": "Δεν ήξερα",
        "language": "Greek",
        "emotion": "Angry",
        "dataset": "B_BLEND",
        "emotion_vector": [6, 0, 0, 0, 0, 0],
        "trait_vector": [0.67] + [0] * 12,
        "speaker_a": "ann",
        "speaker_b": "bob",
        "speaker_a_weight": 0.67,
        "speaker_b_weight": 0.33,
        "blend_vector": [0.67, 0.33],
        "tokens_a": paths[:6],
        "tokens_b": paths[6:],
    } | changes


@pytest.fixture
def corpus(tmp_path):
    for number, take in enumerate(TAKES):
        # [1, codebooks, frames], and short enough that either axis could be the codebooks.
        codes = torch.from_numpy(made_up_codes(number, frames=10 + number, codebooks=8).T)[None]
        torch.save(codes, write(tmp_path / f"corpus/tokens/{take}.pt"))
    happy = record(emotion="Happy", emotion_vector=[0, 3, 0, 0, 0, 0])
    return write_records(tmp_path / "corpus/records.jsonl", [record(), happy])


def test_each_take_is_imported_once_as_what_it_is(corpus, tmp_path):
    info = prepare(corpus.parent, tmp_path / "out", codec="mimi", traits="pitch=0")
    assert (info.clips, info.skipped, info.codebooks, len(info.traits)) == (12, 0, 8, 15)
    dataset = Dataset(tmp_path / "out")
    for number, take in enumerate(TAKES):
        speaker, _, emotion, _ = take.lower().split("/")
        example = dataset[number]
        assert (example.speaker, example.language) == (speaker, "el")
        strengths = {name: value for name, value in example.emotions.items() if value}
        assert strengths == {emotion: 0.5 if emotion == "happy" else 1.0}
        assert example.traits["trait_01"] == float(np.float16(0.67))
        assert np.array_equal(example.codes, made_up_codes(number, 10 + number, 8))
    assert len(set(dataset.index["sentence"])) == 1


def test_codes_are_never_read_on_a_guess(corpus, tmp_path):
    with pytest.raises(TimbrelError, match="--codec mimi"):
        prepare(corpus, tmp_path / "out")
    with pytest.raises(TimbrelError, match=r"no codec 'encodec'.*Leave out --codec"):
        prepare(corpus, tmp_path / "out", codec="encodec")
    assert not (tmp_path / "out").exists()


def test_audio_of_the_same_names_stands_in_for_codes(corpus):
    files = [write(corpus.parent / f"recordings/{take}.wav") for take in TAKES]
    clips, skips = read(corpus)
    assert ([clip.audio for clip in clips], skips) == (files, [])


def test_weights_that_disagree_are_listed(corpus):
    bad = write(corpus.with_name("one.json"), json.dumps(record(speaker_b_weight=0.5), indent=1))
    clips, (skip,) = read(bad, use_codes=True)
    assert clips == []
    assert "must sum to 1" in skip.detail


def test_a_code_file_is_read_as_weights_only(corpus, tmp_path):
    torch.save(
        {"codes": torch.zeros(8, 9).long(), "x": range(3)}, corpus.parent / f"tokens/{TAKES[0]}.pt"
    )
    assert prepare(corpus, tmp_path / "out", codec="mimi", traits="pitch=0").clips == 11
    assert skipped(tmp_path / "out") == {"ann/Greek/angry/0437": "unreadable"}
