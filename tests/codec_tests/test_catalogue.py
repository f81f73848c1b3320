"""Naming a codec by a folder or a hub name, and telling codecs apart."""

import json
import shutil
import subprocess
import sys
from unittest.mock import MagicMock

import huggingface_hub
import pytest
import tiny_codecs
import torch
import transformers
from seeded_weights import noise
from test_mimi import decibels
from tiny_codecs import MOSS, mimi_tensors, write_checkpoint, write_liquid, write_mimi, write_moss

import timbrel
from timbrel.codecs.catalogue import MIMI, find_codec, load_codec, same_codec
from timbrel.codecs.hub import fetch_weights
from timbrel.errors import TimbrelError
from timbrel.nn.loading import read_checkpoint


@pytest.mark.parametrize("kind", ["liquid", "moss", "moss_nano"])
def test_prepare_takes_a_codec_folder(kind, two_clips, tmp_path):
    spec = find_codec(folder := getattr(tiny_codecs, f"write_{kind}")(tmp_path / kind))
    info = timbrel.prepare(two_clips, tmp_path / "dataset", codec=str(folder))
    assert (info.clips, info.codebooks) == (2, spec.codebooks)
    assert (info.codec_revision, find_codec(info.codec)) == (spec.revision, spec)


def test_finding_a_folder_does_not_import_torch(tmp_path):
    code = "import sys; from timbrel.codecs.catalogue import find_codec; find_codec(sys.argv[1]); "
    code += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, write_moss(tmp_path)], check=True)


def test_identity_follows_weights_and_config_but_not_place_or_shards(tmp_path):
    spec = find_codec(write_moss(tmp_path / "first"))
    tensors = read_checkpoint(tmp_path / "first")
    copy = find_codec(
        write_checkpoint(tmp_path / "model" / "audio_tokenizer", MOSS, tensors).parent
    )
    assert copy.revision == spec.revision and same_codec(copy, spec)
    name = "decoder.0.input_proj.weight"
    tuned = write_checkpoint(tmp_path / "tuned", MOSS, tensors | {name: tensors[name] * 1.001})
    wider = MOSS | {"causal_transformer_context_duration": 1}
    for other in (tuned, write_checkpoint(tmp_path / "wider", wider, tensors), "mimi"):
        assert not same_codec(find_codec(other), spec)


def test_mimi_loads_from_within_csms_file(tmp_path):
    config = {"model_type": "csm", "codec_config": tiny_codecs.MIMI}
    tensors = mimi_tensors("codec_model.") | {"lm_head.weight": torch.ones(3, 3)}
    codec = load_codec(write_checkpoint(tmp_path / "csm", config, tensors, shards=2))
    assert codec.spec.revision == find_codec(write_mimi(tmp_path / "alone")).revision
    oracle = transformers.MimiModel.from_pretrained(tmp_path / "alone").requires_grad_(False)
    clip = noise("audio", 1, 12 * 1920)
    codes = oracle.encode(clip[None]).audio_codes
    assert torch.equal(codec.encode(clip, 32), codes.mT)
    assert decibels(oracle.decode(codes).audio_values, codec.render(codes.mT)) > 90


@pytest.mark.download
def test_a_copy_of_mimi_is_known_as_mimi(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "mimi"}')
    weights = fetch_weights(MIMI.name, "", MIMI.revision) / "model.safetensors"
    (tmp_path / "model.safetensors").symlink_to(weights)
    assert find_codec(tmp_path).revision == MIMI.revision


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub: it serves the folders `tmp_path/<commit>`, the last name as main."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    fetched = []

    def download(repository, filename, revision):
        commit = revision or max(path.name for path in tmp_path.glob("?" * 40))
        if not (tmp_path / commit / filename).exists():
            raise huggingface_hub.errors.RemoteEntryNotFoundError(filename, response=MagicMock())
        cache = tmp_path / "cache" / f"models--{repository.replace('/', '--')}"
        (target := cache / "snapshots" / commit / filename).parent.mkdir(
            parents=True, exist_ok=True
        )
        fetched.append(filename)
        return shutil.copy(tmp_path / commit / filename, target)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return fetched


def test_a_hub_codec_stays_at_the_commit_that_was_downloaded(hub, tmp_path):
    original = write_moss(tmp_path / ("a" * 40))
    spec = find_codec("moss-audio-tokenizer")
    assert spec.name == f"OpenMOSS-Team/MOSS-Audio-Tokenizer@{spec.revision}"
    assert (spec.revision, hub) == ("a" * 40, ["config.json"])
    write_moss(tmp_path / ("b" * 40), MOSS | {"causal_transformer_context_duration": 1})
    assert load_codec(spec.name).spec == spec
    assert same_codec(spec, find_codec(original))
    assert not same_codec(spec, find_codec("OpenMOSS-Team/MOSS-Audio-Tokenizer"))


def test_liquid_comes_from_its_models_subfolder(hub, tmp_path):
    write_liquid(tmp_path / ("c" * 40) / "audio_tokenizer")
    assert load_codec("LiquidAI/LFM3-Audio-2B").spec.revision == "c" * 40
    assert hub == ["audio_tokenizer/config.json", "audio_tokenizer/model.safetensors"]


def test_faulty_folders_are_named(tmp_path):
    folder = write_moss(tmp_path / "codec")
    tensors = read_checkpoint(folder)
    del tensors["quantizer.quantizers.3.codebook.weight"]
    with pytest.raises(TimbrelError, match=r"missing: quantizer\.quantizers\.3\.codebook\.weight"):
        load_codec(write_checkpoint(tmp_path / "lacking", MOSS, tensors))
    weights = tmp_path / "lacking" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(TimbrelError, match="cut short"):
        find_codec(weights.parent)
    for change, message in [
        ({"model_type": "dac"}, "'dac'"),
        ({"quantizer_type": "rvq"}, "quantizer_type"),
        ({"downsample_rate": 960}, "patch sizes"),
    ]:
        (folder / "config.json").write_text(json.dumps(MOSS | change))
        with pytest.raises(TimbrelError, match=message):
            find_codec(folder)
