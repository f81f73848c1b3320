"""Each family from recordings to a merged model, which the reference's names must fit."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from observing import teach
from safetensors.torch import load_file
from tiny_models import WRITERS, write_lfm3

import timbrel
from timbrel import TimbrelError
from timbrel.models.families.catalogue import read_family
from timbrel.models.families.published_weights import load_network
from timbrel.nn.loading import read_checkpoint
from timbrel.training.config import Schedule
from timbrel.training.optimiser import learning_rate_share

QUICK = {"steps": 2, "learning_rate": 0.02, "evaluate": False, "device": "cpu", "language": "en"}
ADAPTED = {
    "csm": "depth_decoder.model.layers.0.mlp.gate_proj",
    "lfm3": "model.language_model.layers.0.conv.in_proj",
    "nano": "local_transformer.h.0.attn.c_attn",
    "delay": "language_model.layers.1.mlp.down_proj",
}


@pytest.fixture(scope="module")
def tuned(tiny, two_clips, tmp_path_factory):
    """A family's name, and whether in full -> a voice, and the model merged from it."""
    made = {}

    def make(name, full=False):
        if (name, full) not in made:
            folder = tmp_path_factory.mktemp("tuned")
            options = {"name": "Anna", "model": tiny(name), "full": full} | QUICK
            voice = timbrel.tune(two_clips, folder / "voice", **options).folder
            made[name, full] = voice, timbrel.merge(voice, folder / "merged")
        return made[name, full]

    return make


def load(folder):
    return timbrel.load(folder, device="cpu", fast=False)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_a_voice_and_its_merged_model_agree_and_differ_from_the_base(plain, tuned, name, full):
    voice, merged = map(load, tuned(name, full))
    assert (voice.voices, merged.voices) == (["Anna", *plain(name).voices], ["Anna"])
    wanted, _ = teach(voice, load_network(read_family(tuned(name, full)[0]), folded=False))
    for tts in (voice, merged):
        torch.testing.assert_close(teach(tts)[0], wanted, atol=2e-4, rtol=0)
    assert (teach(voice, plain(name).engine.backend.step.model)[0] - wanted).abs().max() > 0.1
    first, second = (next(tts.stream("Hi.", seed=0)) for tts in (voice, merged))
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_a_merged_model_has_the_bases_files_and_tensors(tiny, tuned, name, full):
    base, merged = tiny(name), tuned(name, full)[1]
    before, after = (read_checkpoint(folder, pickled=True) for folder in (base, merged))
    assert {n: t.shape for n, t in before.items()} == {n: t.shape for n, t in after.items()}
    carried = [n for n in before if n.startswith(("encoder.", "mlp.", "codec_model."))]
    assert all(before[n].equal(after[n]) for n in carried)
    repeats = read_family(base).tied
    for repeat, first in repeats.items():
        if (repeat := repeat.replace("#", "1") + ".weight") in after:
            assert after[repeat].equal(after[first.replace("#", "1") + ".weight"])
    for path in base.rglob("*.json"):
        assert (merged / path.relative_to(base)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", WRITERS)
def test_adapters_go_by_the_publishers_module_names(tuned, name):
    adapter = load_file(tuned(name)[0] / "adapter_model.safetensors")
    down, up = (adapter[f"base_model.model.{ADAPTED[name]}.lora_{x}.weight"] for x in "AB")
    assert (len(down), up.shape[1]) == (16, 16)
    assert len(up) == {"csm": 24, "lfm3": 48, "nano": 48, "delay": 16}[name]


@torch.no_grad()
def test_transformers_and_peft_load_csms_adapter_and_merged_models(tiny, tuned):
    def first_logits(model):
        return model.eval()(input_ids=torch.from_numpy(ids[None, :, 0])).logits[0, -1]

    kind = transformers.CsmForConditionalGeneration
    for full in (False, True):
        with torch.enable_grad():
            voice, merged = tuned("csm", full)
        tts = load(voice)
        backend, rows = tts.engine.backend, tts.plan("Hello.").pieces[0].job().rows
        ids, network = rows.ids, backend.step.model
        prompt = {"ids": ids, "positions": rows.positions, "two_way": rows.positions < 0}
        inputs = backend.prefill.example() | {n: backend.put(v[None]) for n, v in prompt.items()}
        ours = network.head.first(backend.run("prefill", inputs)["state.hidden"])[0]
        models = [kind.from_pretrained(merged)]
        if not full:
            adapted = peft.PeftModel.from_pretrained(kind.from_pretrained(tiny("csm")), voice)
            models.append(adapted.merge_and_unload())
            torch.testing.assert_close(*(model.state_dict() for model in models))
        for model in models:
            torch.testing.assert_close(first_logits(model), ours, atol=1e-4, rtol=0)


def test_a_bfloat16_base_is_tuned_and_merged_in_its_own_dtype(two_clips, tmp_path, monkeypatch):
    base = write_lfm3(tmp_path / "base", torch.bfloat16)
    voice = timbrel.tune(two_clips, tmp_path / "voice", name="Anna", model=base, **QUICK).folder
    merged = timbrel.merge(voice, tmp_path / "merged")
    assert {tensor.dtype for tensor in read_checkpoint(merged).values()} == {torch.bfloat16}
    tts = timbrel.load(merged, device="cpu")
    assert {p.dtype for p in tts.engine.backend.step.model.parameters()} == {torch.bfloat16}
    assert np.isfinite(tts.say("Hi.", seed=0).samples).all()
    monkeypatch.setattr("timbrel.models.families.published_weights.fold_in", lambda *a, **k: None)
    with pytest.raises(TimbrelError, match=r"its layer \S+ is off by"):
        timbrel.merge(voice, tmp_path / "unfolded")


def test_a_merge_that_loses_the_adapter_writes_nothing(tuned, tmp_path, monkeypatch):
    voice = tuned("lfm3")[0]
    monkeypatch.setattr("timbrel.models.families.published_weights.fold_in", lambda *a, **k: None)
    with pytest.raises(TimbrelError, match="would not give the same output"):
        timbrel.merge(voice, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_changed_base_is_noticed(tuned, tiny, tmp_path):
    voice = shutil.copytree(tuned("delay")[0], tmp_path / "voice")
    shutil.copytree(tiny("delay"), voice / "base")
    assert timbrel.info(voice)["taught"] == ["Anna"]
    for shard in tuned("delay")[1].glob("*.safetensors"):
        shutil.copy(shard, voice / "base")
    with pytest.raises(TimbrelError, match="holds another model"):
        timbrel.load(voice)


def made_up_dataset(folder, model):
    rng = np.random.default_rng(0)
    with (folder / "clips.jsonl").open("w") as manifest:
        for number in range(12):
            codes = rng.integers(1024, size=(24, 32 if "csm" in model.name else 16)).tolist()
            clip = {"text": f"Take No. {number}, Dr. Who.", "speaker": "ab"[number % 2]}
            print(json.dumps(clip | {"codes": codes}), file=manifest)
    timbrel.prepare(folder / "clips.jsonl", folder / "data", model=model, codec=str(model))
    return folder / "data"


@pytest.mark.parametrize("name", ["csm", "nano"])
def test_several_speakers_are_told_apart_and_text_is_taught_as_written(
    tiny, name, tmp_path, monkeypatch
):
    dataset, taught = made_up_dataset(tmp_path, tiny(name)), []
    kind = type(read_family(tiny(name)).prompts())
    lesson = kind.lesson
    monkeypatch.setattr(kind, "lesson", lambda *a: taught.append(a[2]) or lesson(*a))
    options = {"model": tiny(name), "rank": 2, "steps": 2, "evaluate": False, "device": "cpu"}
    voice = timbrel.tune(dataset, tmp_path / "voice", **options).folder
    assert "Take No. 3, Dr. Who." in taught
    scores = json.loads((voice / "logs/metrics.jsonl").read_text().splitlines()[0])["validation"]
    assert scores["loss"] == pytest.approx(scores["text_loss"] + scores["audio_loss"])
    assert 0 <= scores["stop_at_ends"] <= 1
    first, second = (load(voice).plan("Hi.", voice=v).pieces[0].job().rows.ids for v in "ab")
    assert first.tolist() != second.tolist()
    with pytest.raises(TimbrelError, match="Prepare it again with --model"):
        timbrel.tune(dataset, tmp_path / "other", **options | {"model": tiny("delay")})


def test_a_run_with_a_shared_matrix_resumes_to_the_same_bits(tuned, tiny, two_clips, tmp_path):
    from timbrel.training.loop import Loop

    update, options = Loop._update, {"name": "Anna", "model": tiny("nano"), "full": False} | QUICK
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Loop, "_update", lambda s, x: 1 / 0 if s.progress.step else update(s, x))
        timbrel.tune(two_clips, tmp_path, **options)
    timbrel.tune(two_clips, tmp_path, **options)
    name = "adapter_model.safetensors"
    assert (tmp_path / name).read_bytes() == (tuned("nano")[0] / name).read_bytes()


@pytest.mark.parametrize(("decay", "warm_up"), [("cosine", 10), ("linear", 0.05)])
def test_the_published_schedules_are_those_of_transformers(decay, warm_up):
    """Ours warm up one step sooner, as their first step has a rate of 0."""
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    theirs = transformers.get_scheduler(decay, optimiser, 10, 200).lr_lambdas[0]
    recipe = Schedule(decay=decay, warm_up=warm_up)
    ours = [learning_rate_share(step, 200, recipe) for step in range(200)]
    assert ours == pytest.approx([theirs(step + (step < 10)) for step in range(200)])
