"""How a published model's step is carried out does not change it."""

import numpy as np
import pytest
import torch
from observing import asked, clips, made_up_codes

from timbrel.models.adapter import UP, Lora, add_lora
from timbrel.models.families.catalogue import read_family
from timbrel.models.families.published_weights import load_network
from timbrel.models.heads import parts
from timbrel.models.prompting import Window
from timbrel.nn.ranks import Ranks
from timbrel.training.config import Machine
from timbrel.training.learner import Learner
from timbrel.training.packing import pack


def lesson(tts, text, codes):
    return tts.models[0].prompts.lesson("", text, asked(tts), codes, Window(0, 0, len(codes)))


@pytest.fixture
def step(tiny, plain):
    """A family's name -> a learner, with the losses and the gradients of one step."""

    def take(name, dropout=None, weight=0.1, **machine):
        tts, network = plain(name), load_network(read_family(tiny(name)))
        torch.manual_seed(0)
        if dropout is not None:
            lora = Lora(r=2, lora_alpha=4, lora_dropout=dropout, target_modules=".*")
            add_lora(network.requires_grad_(False), lora)
        trained = {n: p for n, p in network.named_parameters() if p.requires_grad}
        for up in (p for n, p in trained.items() if n.endswith(UP)):
            torch.nn.init.normal_(up, std=0.05)
        lessons = [lesson(tts, *clip) for clip in clips(tts)]
        settings = Machine(**{"precision": "float32"} | machine)
        learner = Learner(network, settings, Ranks(0, 1, torch.device("cpu")), 1, lessons[0])
        ((batch, _),) = pack(lessons, 4096, np.random.default_rng(0))
        (losses,) = learner.run([batch], weight)
        return learner, (losses, {n: p.grad for n, p in trained.items()})

    return take


@pytest.mark.parametrize("options", [{}, {"dropout": 0.0}, {"weight": None}])
@pytest.mark.parametrize("name", ["csm", "lfm3"])
def test_frames_scored_in_parts_give_the_same_step(step, monkeypatch, name, options):
    _, whole = step(name, **options)
    monkeypatch.setitem(parts.PART_ROWS, "cpu", 100)
    torch.testing.assert_close(step(name, **options)[1], whole, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["csm", "delay"])
def test_recomputed_layers_drop_the_same_inputs(step, name):
    _, recomputed = step(name, dropout=0.3, checkpoint_activations=True)
    torch.testing.assert_close(recomputed, step(name, dropout=0.3)[1])


def test_a_frozen_float32_base_is_kept_in_bfloat16(step, monkeypatch):
    monkeypatch.setattr("timbrel.training.learner.fast_dtype", lambda device: torch.bfloat16)
    learner, (losses, _) = step("csm", dropout=0.0, precision="auto")
    kinds = {(weight.requires_grad, weight.dtype) for weight in learner.model.parameters()}
    assert kinds == {(False, torch.bfloat16), (True, torch.float32)}
    wanted, _ = step("csm", dropout=0.0)[1]
    torch.testing.assert_close(losses["loss"], wanted["loss"], atol=0, rtol=5e-3)


@pytest.mark.parametrize(("frames", "shape"), [([40], (1, 64)), ([65] * 4, (2, 160))])
def test_lines_are_no_longer_than_their_lessons_need(plain, frames, shape):
    tts = plain("csm")
    lessons = [lesson(tts, "Hi.", made_up_codes(count, 32)) for count in frames]
    ((batch, _),) = pack(lessons, 1024, np.random.default_rng(0))
    assert batch.positions.shape == shape
