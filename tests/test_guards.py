"""One update, with faults injected."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from small_models import random_lesson, small_config, small_model

from timbrel import TimbrelError
from timbrel.nn.ranks import Ranks
from timbrel.training.config import Machine, Schedule
from timbrel.training.learner import Learner
from timbrel.training.optimiser import make_optimisers, orthogonalise
from timbrel.training.packing import pack
from timbrel.training.update import guarded_update
from timbrel.training.validation import check_text_is_wired

CONFIG = small_config()
LESSONS = [
    random_lesson(CONFIG, f"clip {name}", frames)
    for name, frames in zip("abcd", (90, 70, 60, 5), strict=True)
]


def learner(**machine):
    ranks = Ranks(0, 1, torch.device("cpu"))
    return Learner(
        small_model(CONFIG), Machine(precision="float32", **machine), ranks, 1, LESSONS[-1]
    )


def update(learner, lessons=LESSONS):
    optimisers = make_optimisers(learner.model, Schedule(), learner.dtype)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = 0.01
    return guarded_update(learner, optimisers, lessons, [0], max_norm=1e9)


def assert_same_gradients(first, second):
    gradients = (
        {name: p.grad for name, p in one.model.named_parameters()} for one in (first, second)
    )
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.fixture
def undisturbed():
    clean = learner()
    assert update(clean).updated
    return clean


@pytest.mark.parametrize(
    "machine",
    [
        {"piece_rows": 32},
        {"checkpoint_activations": True},
        {"attention": "math"},
        {"attention": "flash"},
    ],
)
def test_how_a_step_is_carried_out_does_not_change_it(undisturbed, machine):
    update(other := learner(**machine))
    assert_same_gradients(other, undisturbed)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch's compiler needs a C++ compiler")
def test_a_compiled_step_equals_a_plain_one(undisturbed):
    compiled = learner(compile=True)
    compiled.warm_up([batch for batch, _ in pack(LESSONS[:3], 8192, np.random.default_rng(0))])
    compiled._stance = "fail_on_recompile"  # so that an uncompiled step cannot pass for it
    update(compiled)
    assert_same_gradients(compiled, undisturbed)


def test_a_non_finite_loss_drops_only_its_piece():
    poisoned = replace(
        LESSONS[0],
        rows=replace(LESSONS[0].rows, positions=LESSONS[0].rows.positions * float("nan")),
    )
    outcome = update(guarded := learner(piece_rows=32), [poisoned, *LESSONS[1:3]])
    assert outcome.updated
    assert outcome.incidents == [("non-finite loss", ["clip a"])]
    update(without := learner(), LESSONS[1:3])
    assert_same_gradients(guarded, without)


def test_infinite_gradients_leave_the_weights_alone():
    guarded = learner()
    guarded.model.head.stop.weight.register_hook(lambda gradient: gradient + torch.inf)
    outcome = update(guarded)
    assert not outcome.updated
    assert outcome.incidents == [("non-finite gradients", [lesson.name for lesson in LESSONS])]
    torch.testing.assert_close(
        guarded.model.state_dict(), small_model(CONFIG).state_dict(), atol=0, rtol=0
    )


def run_out_of_memory_above(rows, guarded):
    """In the backward pass, when some gradients have already been added."""

    def fail(gradient):
        if gradient.shape[0] * gradient.shape[1] > rows:
            raise torch.OutOfMemoryError

    guarded.model.embedder.register_forward_hook(
        lambda _, __, output: output.register_hook(fail) and None
    )


def test_out_of_memory_is_redone_in_smaller_pieces_and_loses_nothing(undisturbed):
    run_out_of_memory_above(130, guarded := learner())
    outcome = update(guarded)
    assert outcome.updated
    assert {guard for guard, _ in outcome.incidents} == {"out of memory"}
    assert_same_gradients(guarded, undisturbed)


def test_a_clip_that_never_fits_is_named():
    run_out_of_memory_above(10, guarded := learner())
    with pytest.raises(TimbrelError, match=r"single clip clip a.*window_frames"):
        update(guarded)


@pytest.mark.parametrize("output", [torch.zeros_like, lambda x: x * torch.nan, torch.randn_like])
def test_a_model_wired_to_ignore_its_text_fails_the_text_test(output):
    model = small_model(small_config(dropout=0.5)).train()
    check_text_is_wired(model, LESSONS)
    model.embedder.text_proj.register_forward_hook(lambda _, __, x: output(x))
    with pytest.raises(TimbrelError, match="does not use its text"):
        check_text_is_wired(model, LESSONS)


def test_an_attention_kernel_that_the_device_lacks_is_refused():
    with pytest.raises(TimbrelError, match="Choose from: auto, flash, math"):
        learner(attention="cudnn")


def test_muon_evens_out_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(
        orthogonalise(torch.randn(3, 16, 48) * torch.logspace(0, 1, 16)[:, None], torch.float32)
    )
    assert 0.6 < values.min() <= values.max() < 1.3
