"""Each family against its reference code: CSM live, and the others from recorded outputs."""

import numpy as np
import pytest
import torch
import transformers
from observing import MOST_FRAMES, TEXTS, asked, cases, generate, job_for, teach
from seeded_weights import noise, recorded
from tiny_models import CSM

from timbrel.models.config import Sampling
from timbrel.models.delivery import Reference
from timbrel.models.prompting import Window
from timbrel.training.packing import pack

RECORDED = ["lfm3", "nano", "delay"]
# The part of CSM's chat template that writes, from transformers' convert_csm.py.
CSM_TURN = "<|begin_of_text|>[0]{}<|end_of_text|>"
CSM_AUDIO = "<|AUDIO|><|audio_eos|>"


@pytest.mark.parametrize("name", RECORDED)
def test_prompts_and_greedy_frames_equal_the_references(plain, name):
    """All in one batch, with a repetition penalty, where the reference took them one by one."""
    tts, wanted = plain(name), recorded(f"{name}_model")
    jobs = {case: job_for(tts, *arguments) for case, arguments in cases(tts).items()}
    assert {f"{case}.ids" for case in jobs} == {key for key in wanted if key.endswith(".ids")}
    results = generate(tts.engine, list(jobs.values()))
    for (case, job), (codes, _, reason) in zip(jobs.items(), results, strict=True):
        np.testing.assert_array_equal(job.rows.ids, wanted[f"{case}.ids"], case)
        np.testing.assert_array_equal(codes, wanted[f"{case}.codes"], case)
        assert reason == "stop" or len(codes) == MOST_FRAMES
    assert "stop" in [reason for *_, reason in results]


@pytest.mark.parametrize("name", RECORDED)
def test_logits_and_loss_equal_the_references(plain, name):
    (logits, loss), wanted = teach(plain(name)), recorded(f"{name}_model")
    torch.testing.assert_close(logits[:, ::199], wanted["logits"], atol=1e-4, rtol=0)
    torch.testing.assert_close(loss, wanted["loss"])


@pytest.mark.parametrize("name", RECORDED)
def test_streamed_audio_is_the_codecs_own(plain, name):
    tts = plain(name)
    ((codes, samples, _),) = generate(tts.engine, [job_for(tts, *cases(tts)["plain0"])])
    audio = tts.engine.backend.decode.codec.render(torch.from_numpy(codes)[None]).mean(dim=1)
    np.testing.assert_allclose(samples, audio[0], atol=1e-4 * audio.abs().max().item())


@pytest.fixture(scope="module")
def csm(tiny):
    model, faults = transformers.CsmForConditionalGeneration.from_pretrained(
        tiny("csm"), output_loading_info=True
    )
    assert not any(faults.values())
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(tiny("csm") / "tokenizer.json"), pad_token="<|AUDIO|>"
    )
    extractor = transformers.EncodecFeatureExtractor(sampling_rate=24000)
    return model.eval(), transformers.CsmProcessor(extractor, tokenizer)


def heard(tts, frames):
    samples = 0.1 * noise("clip", frames * 1920)
    return samples.numpy(), tts.engine.backend.decode.codec.encode(samples[None], 32)[0].numpy()


@pytest.mark.parametrize("cloned", [False, True])
def test_csm_speaks_as_transformers_does(plain, csm, cloned):
    tts, (model, processor) = plain("csm"), csm
    samples, codes = heard(tts, 8)
    delivery = asked(tts, reference=Reference(codes, "He said.") if cloned else None)
    job = job_for(tts, TEXTS[0], delivery, None, Sampling(temperature=0), most=7)
    prompt = (CSM_TURN.format("He said.") + CSM_AUDIO) * cloned + CSM_TURN.format(TEXTS[0])
    inputs = processor(prompt, audio=[samples] if cloned else None, return_tensors="pt")
    ids = inputs["input_ids"][0]
    is_audio = (ids == CSM["audio_token_id"]) | (ids == CSM["audio_eos_token_id"])
    np.testing.assert_array_equal(job.rows.ids[:, 0], ids.masked_fill(is_audio, -1))
    greedy = {"do_sample": False, "depth_decoder_do_sample": False, "max_new_tokens": 7}
    wanted = model.generate(**inputs, **greedy, output_audio=True, return_dict_in_generate=True)
    ((codes, samples, _),) = generate(tts.engine, [job])
    np.testing.assert_array_equal(codes, wanted.sequences[0])
    audio = wanted.audio[0]
    np.testing.assert_allclose(samples, audio, atol=1e-4 * audio.abs().max().item())


@torch.no_grad()
def test_csm_learns_as_transformers_does(plain, csm):
    tts, (model, processor) = plain("csm"), csm
    (samples, codes), network = heard(tts, 12), tts.engine.backend.step.model
    prompt = CSM_TURN.format(TEXTS[0]) + CSM_AUDIO
    wanted = model(**processor(prompt, [samples], output_labels=True, return_tensors="pt"))
    lesson = tts.models[0].prompts.lesson("", TEXTS[0], asked(tts), codes, Window(0, 0, 12))
    ((batch, _),) = pack([lesson], 4096, np.random.default_rng(0))
    torch.testing.assert_close(network(batch)["loss"] / len(lesson.frames), wanted.loss)
    logits = network.head.forced_logits(network.read(batch)[batch.scored], batch.frames)
    both = torch.cat([wanted.logits[0, -14:-1, None], wanted.depth_decoder_logits], dim=1)
    torch.testing.assert_close(logits[batch.scored.argsort()], both, atol=1e-4, rtol=0)
