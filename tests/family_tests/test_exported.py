"""The published models' exported CPU path against the plain one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from observing import cases, generate, job_for
from test_mimi import decibels
from tiny_models import CSM, write_csm

import timbrel
from timbrel.engine import loading
from timbrel.engine.graph_files import files_of
from timbrel.engine.onnx_backend import OnnxBackend
from timbrel.models.config import Sampling
from timbrel.models.families.catalogue import read_family

# Few codebooks keep the export short. Only the MLPs are wide enough to be rounded to 8 bits.
WIDE_CSM = CSM | {
    "num_codebooks": 4,
    "num_hidden_layers": 1,
    "intermediate_size": 10_000,
    "depth_decoder_config": CSM["depth_decoder_config"]
    | {"num_hidden_layers": 2, "intermediate_size": 20_000},
}


def test_nano_takes_the_exported_path_and_then_needs_no_torch(plain, tiny):
    """Its tiny matrices are too small to be rounded, so the frames are the plain path's."""
    fast, eager = timbrel.load(tiny("nano"), device="cpu"), plain("nano")
    assert isinstance(fast.engine.backend, OnnxBackend)
    jobs = [job_for(eager, *case, eager.config.sampling) for case in cases(eager).values()]
    for got, wanted in zip(*(generate(tts.engine, jobs) for tts in (fast, eager)), strict=True):
        np.testing.assert_array_equal(got[0], wanted[0])
        np.testing.assert_allclose(got[1], wanted[1], atol=1e-3 * np.abs(wanted[1]).max())
    say = f"import sys, timbrel; timbrel.load({str(tiny('nano'))!r}, device='cpu').say('Hi.')"
    subprocess.run([sys.executable, "-c", f"{say}; assert 'torch' not in sys.modules"], check=True)


@pytest.fixture(scope="module")
def csm(tmp_path_factory):
    """In bfloat16: its folder, and the model on the fast path and on the plain one."""
    folder = write_csm(tmp_path_factory.mktemp("csm"), WIDE_CSM, torch.bfloat16)
    return folder, *(timbrel.load(folder, device="cpu", fast=fast) for fast in (True, False))


def test_csm_in_eight_bits_is_close_to_the_plain_path(csm, monkeypatch):
    """One flipped code changes all that follows, so each call starts from the plain state."""
    _, fast, plain = csm
    backend, same = plain.engine.backend, []
    run = backend.run

    def compare(program, inputs):
        wanted = run(program, inputs)
        got = fast.engine.backend.run(program, {n: backend.get(v) for n, v in inputs.items()})
        if program == "step":
            same.append(got["codes"][0] == wanted["codes"][0].numpy())
        if program != "step" or same[-1].all():
            name = "samples" if program == "decode" else "state.hidden"
            assert decibels(wanted[name].numpy(), got[name]) > 25
        return wanted

    monkeypatch.setattr(backend, "run", compare)
    generate(plain.engine, [job_for(plain, *cases(plain)["cloned"], Sampling(temperature=0), 60)])
    assert len(same) > 60
    assert np.all(same, axis=1).mean() > 0.8


def test_csms_frames_do_not_depend_on_the_batch(csm):
    _, fast, _ = csm
    jobs = [job_for(fast, *case, fast.config.sampling) for case in cases(fast).values()]
    alone, together = (generate(fast.engine, jobs, max_streams=most) for most in (1, None))
    for (codes, samples, _), (wanted, wanted_samples, _) in zip(together, alone, strict=True):
        np.testing.assert_array_equal(codes, wanted)
        np.testing.assert_array_equal(samples, wanted_samples)


def test_programs_share_their_weights_files_and_a_lost_one_is_made_again(csm, monkeypatch):
    family = read_family(csm[0])
    paths, asked = loading.exported_graphs(family), []
    shared = min(files_of(paths["prefill"]) & files_of(paths["step"]))
    monkeypatch.setattr(loading, "_export", lambda family, missing, *_: asked.extend(missing))
    aside = shared.rename(shared.with_suffix(".aside"))
    loading.exported_graphs(family)
    aside.rename(shared)
    assert asked == ["prefill", "step"]
