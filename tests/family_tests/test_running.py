"""Finding, describing and running the published models."""

import copy
import fnmatch
import json
import os
import shutil
from unittest.mock import MagicMock

import huggingface_hub
import pytest
import torch
from observing import cases, generate, job_for
from tiny_models import DELAY, WRITERS

import timbrel
from timbrel import TimbrelError
from timbrel.engine.engine import Engine
from timbrel.engine.graph_backend import GraphBackend
from timbrel.engine.sampling import Sampler, begin_sampling
from timbrel.engine.slots import Slots
from timbrel.models.rows import ALLOWED, BARRED
from timbrel.nn.state import State


@pytest.mark.parametrize("name", WRITERS)
def test_a_frame_never_waits_for_the_device_and_runs_in_bfloat16(plain, name):
    tts = plain(name)
    eager = copy.deepcopy(tts.engine.backend)
    codec = eager.decode.codec.to("meta").compute_in(torch.bfloat16)
    backend = GraphBackend(eager.step.model.to("meta", torch.bfloat16), codec)
    state = Slots(backend, "step", 2, 64)._state
    inputs = {
        "uniforms": backend.zeros([2, tts.config.draws], "float32"),
        "ranks": backend.zeros([5], "float32"),
        "ending": backend.zeros([2], "int64"),
    }
    outputs = backend.run("step", state | inputs)
    assert all(outputs[key].dtype == state[key].dtype for key in state.keys() & outputs.keys())
    assert (outputs["latent"].dtype, outputs["stop"].dtype) == (torch.float32, torch.bool)


@pytest.mark.parametrize("name", WRITERS)
def test_sampled_frames_do_not_depend_on_the_batch_or_its_padding(plain, name, monkeypatch):
    tts = plain(name)
    jobs = [job_for(tts, *case, tts.config.sampling, 5) for case in list(cases(tts).values())[:3]]
    alone = generate(tts.engine, jobs, max_streams=1)
    monkeypatch.setattr(tts.engine.backend, "padded", lambda streams: 1 << streams.bit_length())
    together = generate(Engine(tts.config, tts.engine.backend), jobs)
    for (codes, _, reason), (wanted, _, wanted_reason) in zip(together, alone, strict=True):
        assert (codes.tolist(), reason) == (wanted.tolist(), wanted_reason)


def test_csm_stops_at_a_frame_of_zeros(plain):
    head = plain("csm").engine.backend.step.model.head
    codes = torch.zeros(3, 32, dtype=torch.long)
    codes[1, 30] = 1
    ending = torch.tensor([ALLOWED, ALLOWED, BARRED])
    frame = head.sample(torch.ones(3, 16), lambda k, _: codes[:, k], ending, State())
    assert frame.stop.tolist() == [True, False, False]


def test_a_stop_is_drawn_with_its_probability_and_all_codebooks_as_each_alone():
    generator = torch.Generator().manual_seed(0)
    begin_sampling(torch.tensor([[0.8, 5, 0.9, 1, 1]]).expand(4000, -1), 2, 9, state := State())
    uniforms, logits = (torch.rand(4000, *s, generator=generator) for s in ([3], [2, 9]))
    draw = Sampler(uniforms, torch.arange(5.0), State(state.updates))
    stops = draw.decide(torch.full([4000], 0.2).logit())
    assert stops.float().mean() == pytest.approx(0.2, abs=0.02)
    assert draw.every(logits).equal(torch.stack([draw(k, logits[:, k]) for k in (0, 1)], dim=1))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folders that a test names in `hub.models`."""
    served = MagicMock(models={}, fetched=set())

    def snapshot_download(name, revision, allow_patterns):
        if name not in served.models:
            raise huggingface_hub.errors.GatedRepoError("401", response=MagicMock())
        target = tmp_path / f"models--{name.replace('/', '--')}" / "snapshots" / ("a" * 40)
        for path in served.models[name].rglob("*.*"):
            file = str(path.relative_to(served.models[name]))
            if any(fnmatch.fnmatch(file, pattern) for pattern in allow_patterns):
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target / file)
                served.fetched.add(file)
        return target

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda name, file, revision: snapshot_download(name, revision, [file]) / file,
    )
    return served


@pytest.mark.parametrize("name", WRITERS)
def test_a_hub_model_is_described_without_its_weights_and_then_loads(hub, tiny, name):
    hub.models["maker/MOSS-VoiceGenerator"] = tiny(name)
    facts = timbrel.info("maker/MOSS-VoiceGenerator")
    assert facts["licence"] == ("LFM Open License v1.0" if name == "lfm3" else "apache-2.0")
    assert facts.get("variant") == ("voicegenerator" if name == "delay" else None)
    assert not [file for file in hub.fetched if file.endswith((".safetensors", ".bin"))]
    tts = timbrel.load("maker/MOSS-VoiceGenerator", device="cpu", fast=False)
    weights = sum(p.numel() for p in tts.engine.backend.step.model.parameters())
    assert timbrel.info("maker/MOSS-VoiceGenerator")["parameters"] == weights
    assert ("model.safetensors" in hub.fetched) == (name == "lfm3")  # CSM's is another layout


def test_a_model_card_gives_the_licence(tiny, tmp_path):
    folder = shutil.copytree(tiny("nano"), tmp_path / "model")
    (folder / "README.md").write_text("---\nlicense: other\nlicense_name: mine-1.0\n---\nHi")
    assert timbrel.info(folder)["licence"] == "mine-1.0"


def test_a_gated_model_says_how_to_get_in(hub):
    with pytest.raises(TimbrelError, match=r"gated\. Accept its terms .* `hf auth login`"):
        timbrel.load("sesame/csm-1b")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bark"}, "type 'bark', which Timbrel cannot run"),
        ({"local_num_layers": 4}, "type 'moss_tts_local', which Timbrel cannot run"),
        ({"n_vq": 5}, r"missing: emb_ext\.4\.weight"),
        ({"audio_vocab_size": 512}, "codebooks of 512 codes, but its codec"),
        ({"language_config": DELAY["language_config"] | {"hidden_act": "gelu"}}, "hidden_act"),
    ],
)
def test_an_unsupported_model_is_refused_by_name(tiny, tmp_path, changes, message):
    folder = shutil.copytree(tiny("delay"), tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(DELAY | changes))
    with pytest.raises(TimbrelError, match=message):
        timbrel.load(folder, device="cpu")


def test_a_pickle_that_holds_code_is_refused_and_not_run(tiny, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = shutil.copytree(tiny("nano"), tmp_path / "model")
    torch.save({"weight": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(TimbrelError, match="holds more than tensors"):
        timbrel.load(folder, device="cpu", fast=False)
    assert not (tmp_path / "ran").exists()


def test_too_little_memory_is_a_message_and_a_little_means_small_batches(tiny, monkeypatch):
    monkeypatch.setattr("timbrel.nn.devices.free_memory", lambda device: 1000)
    with pytest.raises(TimbrelError, match=r"needs at least .* GB of memory on cpu"):
        timbrel.load(tiny("delay"), device="cpu")
    monkeypatch.setattr("timbrel.nn.devices.free_memory", lambda device: 14_000_000)
    assert timbrel.load(tiny("delay"), device="cpu").engine.backend.batch_slots == 4
