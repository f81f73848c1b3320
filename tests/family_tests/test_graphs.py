"""The CUDA path against eager execution: on a tape anywhere, and in real graphs on a GPU."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from observing import generate
from small_models import small_config
from taping import TapeRecorder
from tiny_models import WRITERS

from timbrel.codecs.catalogue import load_codec
from timbrel.engine.engine import Engine, Job
from timbrel.engine.engine import _Inbox as Ear
from timbrel.engine.graph_backend import COMPILE_VARIABLE, GraphBackend
from timbrel.engine.scheduler import Scheduler
from timbrel.engine.torch_backend import TorchBackend
from timbrel.models.config import Sampling
from timbrel.models.rows import NO_CODE, Rows
from timbrel.models.speech_model import SpeechModel

FAMILIES = [*WRITERS, "own", "own-delay"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def parts(plain, tiny):
    """A family's name -> its config, model and codec."""

    @cache
    def build(name):
        if name in WRITERS:
            tts = plain(name)
            return tts.config, tts.engine.backend.step.model, tts.engine.backend.decode.codec
        codec = load_codec(str(tiny("csm")))
        config = small_config(kind="delay" if name == "own-delay" else "depth")
        config = config.model_copy(update={"codec": codec.spec.name})
        torch.manual_seed(0)
        model = SpeechModel(config, codec.codebooks).eval()
        torch.nn.init.normal_(model.embedder.reference_proj.weight, std=0.1)
        return config, model, codec

    return build


def placed(model, codec, device, dtype):
    model, codec = copy.deepcopy((model, codec))
    return model.to(device, dtype), codec.compute_in(dtype).to(device)


def make_jobs(model, codec, frames=(3, 7, 2, 7, 4)):
    """Prompts of many lengths, one of them shorter than a convolution, and one primer."""
    rng, jobs, own = np.random.default_rng(0), [], isinstance(model, SpeechModel)
    for seed, (rows, count) in enumerate(zip((3, 20, 11, 40, 9), frames, strict=False)):
        ids = np.full((rows, 1 + model.head.drawn_codebooks), NO_CODE)
        ids[:, 0], ids[1, 1:] = rng.integers(1, 250, rows), 5
        controls = rng.random(model.control_count, np.float32)
        prompt = Rows(ids, np.arange(rows, dtype=np.float32) - 2 * own, (rows - 1) * own, controls)
        sampling = Sampling(temperature=0.8, top_k=5 + seed % 3, repetition_penalty=1.3)
        jobs.append(Job(prompt, sampling, (seed,), count, count))
    primer = codec.dequantise(torch.arange(12, device=codec.codebooks.device).view(1, 6, 2))
    return [*jobs[:-1], replace(jobs[-1], primer=primer[0].cpu().numpy())]


def assert_same_speech(got, wanted, error=1e-3):
    for (codes, audio, reason), (true_codes, true_audio, why) in zip(got, wanted, strict=True):
        assert (codes.tolist(), reason) == (true_codes.tolist(), why)
        np.testing.assert_allclose(audio, true_audio, atol=error * np.abs(true_audio).max())


def graph_engine(config, model, codec, recorder=None):
    backend = GraphBackend(model, codec)
    backend.recorder = recorder or backend.recorder
    return Engine(config, backend)


@pytest.mark.parametrize("name", FAMILIES)
def test_replays_in_groups_give_what_each_job_gives_alone(parts, name):
    """Five jobs pass through three slots, so slots move and are reused."""
    config, model, codec = parts(name)
    jobs, engine = make_jobs(model, codec), graph_engine(config, model, codec, TapeRecorder())
    wanted = generate(Engine(config, TorchBackend(model, codec)), jobs, max_streams=1)
    assert_same_speech(generate(engine, jobs, max_streams=3), wanted)
    captured = len(engine.backend.recorder.tapes)
    assert_same_speech(generate(engine, jobs, max_streams=3), wanted)
    assert len(engine.backend.recorder.tapes) == captured


def test_many_streams_take_few_calls(parts, monkeypatch):
    config, model, codec = parts("own")
    jobs, calls = make_jobs(model, codec, [5] * 4) * 4, []
    wanted = generate(Engine(config, TorchBackend(model, codec)), jobs)
    engine = graph_engine(config, model, codec)
    run = engine.backend.run
    monkeypatch.setattr(engine.backend, "run", lambda *args: calls.append(args[0]) or run(*args))
    assert_same_speech(generate(engine, jobs), wanted)
    assert (calls.count("prefill"), calls.count("step")) == (1, 6)
    assert calls.count("decode") == 2 + 4 * 3  # each primer goes in three pieces


def test_a_paused_stream_keeps_its_codec_state_while_others_take_a_new_bank(parts):
    config, model, codec = parts("own")
    jobs, engine = make_jobs(model, codec, [7] * 3), graph_engine(config, model, codec)
    scheduler, batch, ears = Scheduler(1, threads=0), engine.batch(2, 1), [Ear() for _ in jobs]
    for job, ear in zip(jobs, ears, strict=True):
        scheduler.submit(batch, job, ear)
        scheduler.work(lambda ear=ear: bool(ear.news))
        ear.held = True
    for ear in ears:
        ear.held = False
    scheduler.work(lambda: not len(scheduler))
    wanted = generate(Engine(config, TorchBackend(model, codec)), jobs)
    for ear, (_, audio, _) in zip(ears, wanted, strict=True):
        got = np.concatenate([chunk.samples for chunk in ear.news])
        np.testing.assert_allclose(got, audio, atol=1e-3 * np.abs(audio).max())


@pytest.mark.parametrize("work", [torch.Tensor.item, lambda x: x[x > 0], lambda x: x[[0]]])
def test_the_tape_refuses_what_a_graph_cannot_hold(work):
    given = torch.ones(1)
    with pytest.raises(AssertionError):
        TapeRecorder().record(lambda: work(given))


@pytest.mark.parametrize("name", FAMILIES)
def test_no_program_touches_the_host_in_bfloat16(parts, name):
    """The meta device has no values to read, and shows up any tensor that is made elsewhere."""

    class Blind(TapeRecorder):
        def to_host(self, outputs):
            return {n: torch.zeros_like(v, device="cpu").numpy() for n, v in outputs.items()}

    config, model, codec = parts(name)
    job = make_jobs(model, codec, [1])[0]
    engine = graph_engine(config, *placed(model, codec, "meta", torch.bfloat16), Blind())
    batch = engine.batch(1, 1)
    batch.join([stream := batch.stream(0, replace(job, primer=None), Ear())])
    batch.step()
    while not stream.undecoded:  # under a delay pattern
        stream.receive(job.primer[0], np.zeros(model.head.drawn_codebooks), False)
    batch.decoder.decode([stream])
    assert [tape.devices() for tape in engine.backend.recorder.tapes] == [{"meta"}] * 3


@pytest.mark.parametrize(("name", "graphs"), [("csm", 5), ("lfm3", 4), ("own", 2)])
def test_compiled_parts_trace_whole_and_layers_share_them(parts, name, graphs, monkeypatch):
    traced, compile_ = [], torch.compile

    def cheap(graph, inputs):
        traced.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda f, options, **kw: compile_(f, backend=cheap, **kw))
    monkeypatch.setenv(COMPILE_VARIABLE, "1")
    torch.compiler.reset()
    config, model, codec = parts(name)
    jobs = make_jobs(model, codec, [2])
    wanted = generate(Engine(config, TorchBackend(model, codec)), jobs)
    assert_same_speech(generate(graph_engine(config, model, codec), jobs), wanted)
    assert len(traced) == graphs


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", FAMILIES)
def test_cuda_graphs_equal_eager_execution(parts, name, dtype):
    """With the same shapes, and so the same kernels. The second pass is all replays."""
    config, model, codec = parts(name)
    jobs, on_gpu = make_jobs(model, codec), placed(model, codec, "cuda", dtype)
    graphs, eager = (graph_engine(config, *on_gpu) for _ in range(2))
    eager.backend.recorder.record = lambda work: work
    wanted = generate(eager, jobs, max_streams=3)
    for _ in range(2):
        assert_same_speech(generate(graphs, jobs, max_streams=3), wanted, error=0.02)


@needs_gpu
@pytest.mark.parametrize("name", ["csm", "lfm3", "delay"])
def test_compiled_cuda_graphs_equal_the_plain_path(parts, name, monkeypatch):
    monkeypatch.setenv(COMPILE_VARIABLE, "1")
    config, model, codec = parts(name)
    jobs, on_gpu = make_jobs(model, codec, [4]), placed(model, codec, "cuda", torch.float32)
    wanted = generate(Engine(config, TorchBackend(*on_gpu)), jobs)
    assert_same_speech(generate(graph_engine(config, *on_gpu), jobs), wanted)
