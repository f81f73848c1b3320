"""The speaker encoders, against what their reference code gave."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from seeded_weights import seeded_weight

from timbrel.audio.reading import decode
from timbrel.errors import TimbrelError
from timbrel.evaluation.speaker_encoder import SpeakerProfile, load_speaker_encoder


@pytest.fixture(scope="module")
def clips(two_clips):
    return [decode(file) for file in sorted((two_clips / "wavs").iterdir())]


def test_ge2e_gives_resemblyzers_similarities(clips):
    (first, rate), (second, _) = clips
    others = [second, 0.02 * first, np.pad(first, (30_000, 50_000)), np.append(first, second)]
    embed = load_speaker_encoder(device="cpu").embed
    similarities = [embed(first, rate) @ embed(other, rate) for other in others]
    # Recorded from Resemblyzer 0.1.4: preprocess_wav, then embed_utterance.
    assert similarities == pytest.approx([0.7867, 0.9104, 0.9435, 0.9352], abs=0.002)
    for nothing in (first[:0], first[:100], 0 * first):
        assert np.linalg.norm(embed(nothing, rate)) == pytest.approx(1, abs=1e-5)


def test_ecapa_gives_speechbrains_vector(clips, tmp_path):
    recorded = json.loads(Path(__file__).with_name("ecapa_recorded.json").read_bytes())
    weights = {
        name: seeded_weight(name, shape) if shape else torch.tensor(0)
        for name, shape in recorded["shapes"].items()
    }
    weights |= {name: weights[name].abs() for name in weights if name.endswith("_var")}
    torch.save(weights, tmp_path / "embedding_model.ckpt")
    encoder = load_speaker_encoder(str(tmp_path), "cpu")
    assert encoder.embed(*clips[0]) == pytest.approx(recorded["vector"], abs=1e-5)
    assert np.isfinite(encoder.embed(clips[0][0][:10], 16_000)).all()


@pytest.mark.parametrize(
    ("stored", "message"),
    [({"fc.conv.bias": range(3)}, "other than tensors"), ({}, "missing: asp"), (None, "Name ge2e")],
)
def test_ecapa_takes_only_its_own_tensors(tmp_path, stored, message):
    if stored is not None:
        torch.save(stored, tmp_path / "embedding_model.ckpt")
    with pytest.raises(TimbrelError, match=message):
        load_speaker_encoder(str(tmp_path), "cpu")


def test_no_recording_is_compared_with_itself():
    vectors = list(np.eye(3, dtype=np.float32))
    assert SpeakerProfile(vectors).similarity_to_others(vectors[0], 0) == 0
    assert SpeakerProfile(vectors).similarity(vectors[0]) == pytest.approx(2 / 3 * 0.5**0.5)
    assert SpeakerProfile(vectors[:1]).similarity_to_others(vectors[0], 0) is None
