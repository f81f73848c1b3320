"""Each fast path against the plain one."""

import copy

import numpy as np
import pytest
import torch
from test_mimi import decibels

from timbrel.engine.export import export_program
from timbrel.engine.onnx_backend import OnnxBackend
from timbrel.engine.slots import Slots
from timbrel.nn.state import State

pytestmark = pytest.mark.download
TEXT = "A quiet voice can still be heard across the room."


def jobs_for(tts, texts):
    return [piece.job() for text in texts for piece in tts.plan(text, seed=0).pieces]


def codes_by_job(engine, jobs, max_streams=None):
    chunks = list(engine.generate(jobs, max_streams))
    return [
        np.concatenate([c.codes for c in chunks if c.job == n]).tolist() for n in range(len(jobs))
    ]


def recorded_calls(tts, monkeypatch):
    """What the plain path's programs were given and gave while it spoke."""
    backend, calls = tts.engine.backend, []
    run = backend.run

    def record(program, inputs):
        outputs = run(program, inputs)
        calls.append(
            (
                program,
                *(
                    {name: backend.get(v) for name, v in arrays.items()}
                    for arrays in (inputs, outputs)
                ),
            )
        )
        return outputs

    monkeypatch.setattr(backend, "run", record)
    tts.say(TEXT, temperature=0)
    return calls


def test_eight_bit_frames_are_close_to_plain_ones(starter, plain_starter, monkeypatch):
    """One flipped code changes all that follows, so each call starts from the plain state."""
    same_codes = []
    for program, inputs, wanted in recorded_calls(plain_starter, monkeypatch):
        got = starter.engine.backend.run(program, inputs)
        if program == "prefill":
            assert decibels(wanted["state.hidden"], got["state.hidden"]) > 25
        if program == "step":
            assert got["stop"] == wanted["stop"]
            same_codes.append(got["codes"][0] == wanted["codes"][0])
            if same_codes[-1].all():
                assert decibels(wanted["latent"], got["latent"]) > 28
                assert decibels(wanted["state.hidden"], got["state.hidden"]) > 22
    # Each of a frame's eight draws can meet a near-tie, which then changes the later ones.
    assert np.mean(same_codes, axis=0)[0] > 0.9
    assert np.all(same_codes, axis=1).mean() > 0.4


@pytest.mark.parametrize("sizes", [[1, 4, 12, 23], [40], [3] * 13 + [1]])
def test_eight_bit_audio_is_close_to_plain_audio_in_any_chunks(starter, mimi, sizes):
    codes = torch.tensor(codes_by_job(starter.engine, jobs_for(starter, [TEXT + " " + TEXT]))[0])[
        None, :40
    ]
    latent = mimi.dequantise(codes)
    decoder = Slots(starter.engine.backend, "decode", 1, 256)
    chunks = [
        decoder.advance(1, {"latent": part.numpy()})["samples"]
        for part in latent.split(sizes, dim=1)
    ]
    assert decibels(mimi.decode(latent, State()).numpy(), np.concatenate(chunks, axis=1)) > 28


def test_the_graph_for_cpus_without_vnni_gives_the_same_numbers(
    starter, plain_starter, monkeypatch, tmp_path
):
    export_program(
        copy.deepcopy(plain_starter.engine.backend), "prefill", tmp_path / "graph", signed=False
    )
    _, inputs, _ = recorded_calls(plain_starter, monkeypatch)[0]
    unsigned = OnnxBackend({"prefill": tmp_path / "graph"}, 1).run("prefill", inputs)
    usual = starter.engine.backend.run("prefill", inputs)
    np.testing.assert_array_equal(unsigned["state.hidden"], usual["state.hidden"])


def test_a_slots_step_is_the_same_to_the_bit_alone_and_in_a_batch(starter, monkeypatch):
    """A last-bit difference seldom reaches the audio, so it is looked for where it begins."""
    run, compared = starter.engine.backend.run, []

    def compare(program, inputs):
        outputs = run(program, inputs)
        for slot in range(len(inputs["uniforms"])) if program == "step" else ():
            own = {name: value[slot : slot + 1] for name, value in inputs.items()}
            alone = run(program, own | {"ranks": inputs["ranks"]})
            compared.extend(np.array_equal(alone[n][0], outputs[n][slot]) for n in alone)
        return outputs

    monkeypatch.setattr(starter.engine.backend, "run", compare)
    starter.say_many([TEXT, "No.", "Perhaps tomorrow, or the day after."], seed=0)
    assert compared
    assert all(compared)
