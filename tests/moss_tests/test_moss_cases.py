"""Every case recorded from the published processor. An unknown operation fails."""

import numpy as np
import pytest
import torch
from moss_stand_ins import CASES, CONFIG, stand_in_tokenizer

from timbrel.models.families.moss_prompt import MossConfig, Turn
from timbrel.moss import Processor

PLACEHOLDER = CONFIG["audio_placeholder"]


def processor(n_vq):
    return Processor(stand_in_tokenizer(), MossConfig(**CONFIG, n_vq=n_vq))


def tensors(clips):
    return [None if clip is None else torch.tensor(clip) for clip in clips]


def message(role, reference=None, audio=(), **fields):
    if role == "assistant":
        return Processor.build_assistant_message(tensors(audio), **fields)
    return Processor.build_user_message(reference=reference and tensors(reference), **fields)


def render_user(**fields):
    built = message("user", **fields)
    return {"content": built["content"], "audio": [c.tolist() for c in built["audio_codes_list"]]}


def delay(codes):
    rows = Processor.apply_delay_pattern(torch.tensor(codes), CONFIG["audio_pad_code"])
    return {"rows": rows.tolist()}


def undelay(rows):
    return {"codes": Processor.apply_de_delay_pattern(torch.tensor(rows)).tolist()}


def expand(role, content, frames, n_vq):
    prompt, clips = processor(n_vq).prompt, [np.zeros((count, n_vq), int) for count in frames]
    rows = prompt.turn_rows(Turn(role, content.split(PLACEHOLDER), clips), n_vq, chat=False)
    return {"content": prompt.tokenizer.decode(rows[:, 0].tolist(), skip_special_tokens=False)}


def merge(content, audio):
    turn = Turn("assistant", content.split(PLACEHOLDER), list(map(np.array, audio))).merged()
    return {"content": PLACEHOLDER.join(turn.pieces), "audio": [c.tolist() for c in turn.clips]}


def encode(conversations, n_vq, **options):
    batch = processor(n_vq)([[message(**m) for m in turns] for turns in conversations], **options)
    assert (batch.input_ids.dtype, batch.attention_mask.dtype) == (torch.long, torch.bool)
    return {"shape": list(batch.input_ids.shape)} | {k: v.tolist() for k, v in batch.items()}


def loudness(samples):
    scaled = Processor.loudness_normalize(torch.tensor(samples))
    # Silence shows no gain, so one sample of it is made just audible.
    probe = torch.tensor(samples if any(samples) else [1e-12, *samples[1:]])
    gain = Processor.loudness_normalize(probe).double().norm() / probe.double().norm()
    return {
        "gain_db": pytest.approx(20 * gain.log10().item(), abs=1e-3),
        "samples": pytest.approx(scaled.tolist(), abs=1e-5),
    }


OPERATIONS = {f.__name__: f for f in (render_user, delay, undelay, expand, merge, encode, loudness)}


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["id"])
def test_moss_cases(case):
    assert OPERATIONS[case["op"]](**case["input"]) == case["expected"]
