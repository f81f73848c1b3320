"""Tuning the starter for a few steps: the folder, its adapter and merging."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import soundfile
import torch
from safetensors.torch import load_file, save_file

import timbrel
from timbrel import TimbrelError
from timbrel.audio.reading import read_audio
from timbrel.evaluation.recogniser import Recogniser
from timbrel.locking import claim
from timbrel.models import folder as folders
from timbrel.models.adapter import set_alpha
from timbrel.models.folder import STARTER, read_config
from timbrel.models.voice import Base, digest_model, find_base, read_voice
from timbrel.models.weights import TOKENS, build_model, load_model, read_weights
from timbrel.training import voice_folder
from timbrel.training.merging import load_unmerged, probe_logits
from timbrel.training.strength import choose_strength
from timbrel.training.voice_folder import name_base

pytestmark = pytest.mark.download
QUICK = {"steps": 4, "batch_frames": 100, "learning_rate": 0.01, "evaluate": False, "device": "cpu"}
WORDS = ["grün", "blau", "stein", "fluss", "wolke", "geht", "singt", "heim"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two speakers, with a language, an emotion, a trait and a letter that the starter lacks."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    with (folder / "clips.jsonl").open("w") as manifest:
        for number in range(24):
            clip = {
                "text": " ".join(rng.choice(WORDS, 3)),
                "speaker": "anna" if number % 3 else "ben",
                "emotion": "angry" if number % 2 else "neutral",
                "traits": {"age": number / 24, "pitch": 0},
                "codes": rng.integers(2048, size=(14, 16)).tolist(),
            }
            print(json.dumps(clip), file=manifest)
    timbrel.prepare(folder / "clips.jsonl", folder / "packed", codec="mimi", language="de")
    return folder / "packed"


@pytest.fixture(scope="module")
def voice(dataset, tmp_path_factory):
    return timbrel.tune(dataset, tmp_path_factory.mktemp("voice"), name="ben", **QUICK).folder


def test_tuning_adds_voices_a_language_emotions_and_traits(voice):
    facts = timbrel.info(voice)
    assert facts["voices"] == ["ben", "anna", "linda", "john"]
    assert (facts["languages"], facts["traits"]) == (["de", "en"], ["pace", "pitch", "age"])
    assert sorted(facts["emotions"]) == ["angry", "neutral"]


def test_text_and_audio_loss_are_reported_apart_from_before_the_first_step(voice):
    first = json.loads((voice / "logs/metrics.jsonl").read_text().splitlines()[0])
    scores = first["validation"]
    assert first["step"] == 0
    assert scores["loss"] == pytest.approx(scores["text_loss"] + scores["audio_loss"], rel=1e-4)


def test_a_run_goes_on_after_an_upgrade_has_changed_the_starter(
    dataset, voice, tmp_path, monkeypatch
):
    copy, upgraded = (
        shutil.copytree(voice, tmp_path / "voice"),
        shutil.copytree(STARTER, tmp_path / "starter"),
    )
    with (upgraded / "config.json").open("a") as config:
        config.write("\n")
    for module in (folders, voice_folder):
        monkeypatch.setattr(module, "STARTER", upgraded)
    timbrel.tune(dataset, copy, name="ben", strength=0.5, **QUICK)
    assert read_voice(copy) == read_voice(voice)
    assert read_voice(copy).base.digest != digest_model(upgraded)
    assert digest_model(copy) != digest_model(voice)  # by its new strength


def test_only_the_new_bytes_embeddings_change(voice):
    moved = (read_weights(voice)[TOKENS] != read_weights(STARTER)[TOKENS]).any(dim=1)
    assert {id_ - 1 for id_ in moved.nonzero().flatten().tolist()} == {*"ü".encode()}


def test_peft_loads_the_adapter_and_all_three_forms_agree(voice, mimi):
    config = read_config(voice)
    bare = build_model(read_weights(voice, adapted=False), config, mimi.codebooks, voice)
    without = probe_logits(bare, None)
    peft.PeftModel.from_pretrained(bare, voice).eval()  # adapts `bare` in place
    wanted = probe_logits(bare, None)
    assert (wanted - without).abs().max() > 0.1
    for load in (load_unmerged, load_model):
        got = probe_logits(load(voice, config, mimi.codebooks), None)
        torch.testing.assert_close(got, wanted, atol=1e-3, rtol=0)


def test_the_merged_model_stands_alone_and_says_the_same(voice, tmp_path):
    timbrel.merge(voice, tmp_path / "model")
    merged, tuned = (timbrel.load(f, device="cpu", fast=False) for f in (tmp_path / "model", voice))
    assert (timbrel.info(tmp_path / "model")["kind"], merged.voices) == ("model", ["ben", "anna"])
    first, second = (next(tts.stream("Grün.", emotion="angry", seed=0)) for tts in (merged, tuned))
    np.testing.assert_allclose(first, second, atol=1e-4)
    with pytest.raises(TimbrelError, match="exists"):
        timbrel.merge(voice, tmp_path / "model")


def test_a_merge_that_changes_the_output_writes_nothing(voice, tmp_path, monkeypatch):
    monkeypatch.setattr("timbrel.models.weights.fold_in", lambda tensors, folder: None)
    with pytest.raises(TimbrelError, match="would not give the same output"):
        timbrel.merge(voice, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_base_voices_are_unchanged_even_after_the_starter_is_replaced(
    voice, plain_starter, tmp_path, monkeypatch
):
    moved = shutil.copytree(voice, tmp_path / "moved")
    monkeypatch.setattr(folders, "STARTER", tmp_path / "gone")
    tts = timbrel.load(moved, device="cpu", fast=False)
    assert find_base(moved, read_voice(moved)) == moved / "base"
    np.testing.assert_array_equal(
        tts.say("Yes.", voice="john", seed=0).samples,
        plain_starter.say("Yes.", voice="john", seed=0).samples,
    )


def test_another_base_is_an_error(voice, tmp_path):
    weights = shutil.copytree(voice, tmp_path / "voice") / "base" / "model.safetensors"
    tensors = load_file(weights)
    save_file(tensors | {"head.stop.bias": tensors["head.stop.bias"] + 1}, tmp_path / "other")
    (tmp_path / "other").replace(weights)
    with pytest.raises(TimbrelError, match=r"tuned on starter .* holds another model"):
        timbrel.load(tmp_path / "voice")


def test_a_hub_base_is_pinned_to_its_revision(voice, tmp_path, monkeypatch):
    snapshot = shutil.copytree(STARTER, tmp_path / "snapshots" / "abc123")
    base = name_base("someone/model", snapshot)
    assert base == Base(source="someone/model", revision="abc123", digest=base.digest)
    hub = {("someone/model", "abc123"): snapshot}
    monkeypatch.setattr("timbrel.models.voice.download_model", lambda *asked: hub[asked])
    assert find_base(tmp_path, read_voice(voice).model_copy(update={"base": base})) == snapshot


def test_a_stopped_run_resumes_to_the_same_bits(dataset, voice, tmp_path, monkeypatch):
    from timbrel.training.loop import Loop

    update = Loop._update

    def fail_at_the_third(loop, items):
        return update(loop, items) if loop.progress.step < 2 else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_update", fail_at_the_third)
        timbrel.tune(dataset, tmp_path, name="ben", **QUICK)
    timbrel.tune(dataset, tmp_path, name="ben", **QUICK)
    timbrel.tune(dataset, tmp_path, name="ben", **QUICK)  # finished, so it changes nothing
    for name in ("logs/metrics.jsonl", "adapter_model.safetensors", "added.safetensors"):
        assert (tmp_path / name).read_bytes() == (voice / name).read_bytes()
    assert not list(tmp_path.glob("checkpoints/*/*.safetensors"))


def test_full_tuning_has_no_adapter_and_a_spare_name_is_the_main_speakers(dataset, tmp_path):
    timbrel.tune(dataset, tmp_path, name="mine", full=True, **QUICK | {"steps": 1})
    assert not list(tmp_path.glob("adapter*"))
    tuned, base = read_weights(tmp_path), read_weights(STARTER)
    assert not any(tuned[name].equal(base[name]) for name in base if "backbone" in name)
    tts = timbrel.load(tmp_path, device="cpu", fast=False)
    default, named = (tts.plan("Grün.", voice=v).pieces[0].job().rows for v in (None, "anna"))
    assert tts.voices[0] == "mine"
    np.testing.assert_array_equal(default.controls, named.controls)


def test_targets_and_rank_can_be_set(dataset, tmp_path):
    timbrel.tune(dataset, tmp_path, targets="q_proj, v_proj", rank=2, **QUICK | {"steps": 1})
    tensors = load_file(tmp_path / "adapter_model.safetensors")
    assert {name.split(".")[-3] for name in tensors} == {"q_proj", "v_proj"}
    assert {min(tensor.shape) for tensor in tensors.values()} == {2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "linda"}, "already has a voice 'linda'"),
        ({"name": "a:b"}, "cannot name a voice"),
        ({"rnak": 4}, "rnak"),
        ({"targets": "(q"}, "not a regular expression"),
        ({"targets": "w9"}, "match no layer. Choose from: .*q_proj"),
        ({"language": "en"}, "already prepared"),
    ],
)
def test_mistakes_are_named_and_leave_the_folder_usable(dataset, tmp_path, options, message):
    with pytest.raises(TimbrelError, match=message):
        timbrel.tune(dataset, tmp_path, **QUICK | options)
    assert not list(tmp_path.iterdir())


def test_other_folders_and_runs_are_never_overwritten(dataset, voice, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for output, model, message in [
        (tmp_path, None, "not a training run"),
        (voice, None, r"different run \(other name"),
        (tmp_path / "again", voice, "merge` it first"),
    ]:
        with pytest.raises(TimbrelError, match=message):
            timbrel.tune(dataset, output, name="anna", model=model, **QUICK)


def test_a_voice_keeps_its_recorded_loudness_within_limits_and_an_emotion_its_own(
    two_clips, tmp_path
):
    rows = ["id|text|emotion"]
    for line, emotion, gain in zip(
        (two_clips / "metadata.csv").read_text().splitlines(),
        ("neutral", "sad"),
        (0.2, 0.1),
        strict=True,
    ):
        name = line.partition("|")[0]
        samples, rate = soundfile.read(two_clips / "wavs" / f"{name}.flac")
        soundfile.write(tmp_path / f"{name}.wav", samples * 0.08 / samples.std() * gain, rate)
        rows.append(f"{line}|{emotion}")
    (tmp_path / "metadata.csv").write_text("\n".join(rows))
    voice = timbrel.tune(tmp_path / "metadata.csv", tmp_path / "voice", **QUICK | {"steps": 1})
    tts = timbrel.load(voice, device="cpu", fast=False)
    asked = [{"voice": "linda"}, {}, {"emotion": "sad:0.5"}, {"emotion": "sad"}]
    levels = [20 * np.log10(tts.plan("Hi.", **options).pieces[0].gain) for options in asked]
    assert levels == pytest.approx([0, -4, -7, -10], abs=0.3)


@pytest.mark.parametrize(
    ("surprises", "strength"),
    [([0.1, 0.12], 1), ([0.1, 0.4, 0.14], 0.8), ([0.1, 0.4, 0.3, 0.35], 0.8)],
)
def test_the_adapter_is_turned_down_only_as_far_as_clarity_needs(
    voice, tmp_path, monkeypatch, surprises, strength
):
    """The first surprise is the base's."""
    folder, left = shutil.copytree(voice, tmp_path / "voice"), list(surprises)
    judge = SimpleNamespace(surprise=lambda clips, texts: left.pop(0))
    monkeypatch.setattr("timbrel.training.strength.Recogniser", lambda *_: judge)
    mute = SimpleNamespace(say_many=lambda *_, **__: [])
    monkeypatch.setattr(timbrel, "load", lambda *_, **__: mute)
    choose_strength(folder, 64.0, None, "cpu", None)
    assert not left
    set_alpha(folder, 1.0)
    choose_strength(folder, 64.0, None, "cpu", None)  # remembered, as no surprise is left
    name = "backbone.layers.0.mixer.q_proj.weight"
    base, full, chosen = (read_weights(f)[name] for f in (STARTER, voice, folder))
    torch.testing.assert_close(chosen - base, (full - base) * strength, atol=1e-6, rtol=0)
    assert (digest_model(folder) == digest_model(voice)) == (
        strength == 1
    )  # which keys the exports


def test_the_folder_is_still_locked_when_the_strength_is_set(dataset, voice, tmp_path, monkeypatch):
    folder = shutil.copytree(voice, tmp_path / "voice")
    monkeypatch.setattr(
        "timbrel.training.tune.set_alpha", lambda *_: claim(folder / ".lock", "Busy")
    )
    with pytest.raises(TimbrelError, match="Busy"):
        timbrel.tune(dataset, folder, name="ben", strength=0.5, **QUICK)
    with claim(folder / ".lock", "Still locked"):
        pass


def test_the_recogniser_is_more_surprised_by_the_wrong_text(two_clips):
    clip = read_audio(two_clips / "wavs/LJ001-0002.flac", 16_000)
    judge = Recogniser("openai/whisper-tiny", "cpu")
    right, wrong = (
        judge.surprise([clip], [text])
        for text in ("In being comparatively modern.", "A green frog.")
    )
    assert right < wrong / 2
