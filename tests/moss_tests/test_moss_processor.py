"""The 19 faults of the published processor, by number, and what else ours promises."""

import copy
import json

import numpy as np
import pytest
import soundfile
import torch
from moss_stand_ins import RULES, write_processor_files
from seeded_weights import noise
from tiny_codecs import write_moss, write_moss_nano

from timbrel.errors import TimbrelError
from timbrel.models.families.moss_prompt import Turn
from timbrel.moss import AssistantMessage, DialogueProcessor, Processor, UserMessage
from timbrel.nn.state import State

N_VQ, FRAME, AUDIO = 4, 1920, "<|audio|>"
START, END, GEN, DELAY = (
    f"<|audio_{name}|>" for name in ("start", "end", "assistant_gen_slot", "assistant_delay_slot")
)
user, assistant = Processor.build_user_message, Processor.build_assistant_message


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_processor_files(tmp_path_factory.mktemp("model"), n_vq=N_VQ)
    write_moss(folder / "audio_tokenizer")
    return folder


@pytest.fixture(scope="module")
def processor(folder):
    return Processor.from_pretrained(folder)


def clip(frames, first=0, width=N_VQ):
    return first + torch.arange(frames * width).view(frames, width)


def spelled(processor, batch):
    return processor.tokenizer.decode(batch.input_ids[0, :, 0].tolist(), skip_special_tokens=False)


def reply(processor, content, *clips, as_generated=True):
    """The rows after the header, as the model's `generate` returns them."""
    turn = Turn("assistant", content.split(AUDIO), [codes.numpy() for codes in clips])
    return torch.from_numpy(processor.prompt.turn_rows(turn, N_VQ, True, as_generated)[3:])


def sound(processor, codes):
    return processor.decode_audio_codes(codes)[0]


@pytest.mark.parametrize("as_generated", [False, True])
def test_fault_01_every_segment_is_decoded_in_either_layout(processor, as_generated):
    clips = [clip(5), clip(1, 100), clip(3, 200)]
    rows = reply(processor, f"{AUDIO}a{AUDIO}{AUDIO}", *clips, as_generated=as_generated)
    (message,) = processor.decode([(0, rows)])
    torch.testing.assert_close(message.audio_codes_list, processor.decode_audio_codes(clips))
    assert not message.cut_off


def test_fault_02_continuation_keeps_a_user_turn_with_a_reference_whole(processor):
    asking = user("Go on.", [clip(3)])
    prompt = processor([asking]).input_ids
    continued = processor([[asking, assistant([clip(2)])]], mode="continuation").input_ids
    assert torch.equal(continued[:, :-3], prompt)


def test_fault_03_continuation_keeps_earlier_replies_whole(processor):
    turns = [user("One."), assistant([clip(2)]), user("Two."), assistant([clip(3)])]
    text = spelled(processor, processor([turns], mode="continuation"))
    assert f"{START}{GEN * 2}{DELAY * 3}{END}<|im_end|>\n<|im_start|>user" in text
    assert text.endswith(f"assistant\n{START}{GEN * 3}")


def test_fault_04_continuation_with_one_codebook_keeps_its_audio(processor):
    batch = processor([[user("Hi."), assistant([clip(5, width=1)])]], mode="continuation", n_vq=1)
    assert batch.input_ids[0, -6:, 1].tolist() == [1024, 0, 1, 2, 3, 4]


@pytest.mark.parametrize("before", ["", "abc", f"{AUDIO}abc"])
def test_fault_05_exactly_the_given_frames_are_trimmed(processor, before):
    earlier, whole = [clip(2, 500)] * before.count(AUDIO), clip(10)
    asking = user("Hi.")
    started = [asking, assistant([*earlier, whole[:6]], before + AUDIO)]
    given = processor([started], mode="continuation").input_ids.shape[1]
    given -= processor(asking).input_ids.shape[1]
    rows = reply(processor, before + AUDIO, *earlier, whole)
    (message,) = processor.decode([(torch.tensor(given), rows)])
    assert message.content == AUDIO
    torch.testing.assert_close(message.audio_codes_list, [sound(processor, whole)[6 * FRAME :]])


def test_fault_06_decoded_text_is_kept_with_a_placeholder_for_each_segment(processor):
    content = f"<b> é | {AUDIO} and {AUDIO}>"
    rows = reply(processor, content, clip(2), clip(3))
    padded = torch.cat([rows, rows.new_tensor([[151643] + [1024] * N_VQ] * 2)])
    said, silent = processor.decode([(0, padded), (0, reply(processor, ""))])
    assert (said.content, silent) == (content, None)


def test_fault_07_speakers_count_from_one():
    assert f"(s):\n[S1]:\n{AUDIO}\n[S2]:\n" in user("Hi.", [clip(1), clip(1)])["content"]


def test_fault_08_fields_are_literal():
    content = user("Hi.", instruction="{text} in {language}", language="Greek")["content"]
    assert "- Instruction:\n{text} in {language}\n" in content


@pytest.mark.parametrize("marker", [AUDIO, *RULES["special_tokens"]])
def test_fault_09_a_spelled_marker_is_ordinary_text(processor, marker):
    def control_ids(words):
        message = copy.deepcopy(user(words, [clip(2)], instruction=words))
        batch = processor(message)
        assert spelled(processor, batch).count(f"\n{words}\n") == 2
        return [token for token in batch.input_ids[0, :, 0].tolist() if token > 1000]

    assert control_ids(f"a{marker}b") == control_ids("plain")


@pytest.mark.parametrize("reference", [[], [None, None]])
def test_fault_10_no_reference_reads_none(reference):
    assert user("Hi.", reference) == user("Hi.")


def test_fault_11_message_objects_are_taken(processor):
    objects = [UserMessage("Hi."), AssistantMessage([clip(2)]), UserMessage("More.")]
    dicts = [user("Hi."), assistant([clip(2)]), {"role": "user", "text": "More."}]
    torch.testing.assert_close(processor([objects]), processor([dicts]))


def test_fault_12_bare_content_is_used(processor):
    for content in ("Hi.", str(user("Hi.")["content"])):
        batch = processor({"role": "user", "content": content})
        torch.testing.assert_close(batch, processor(user("Hi.")))
    with pytest.raises(TimbrelError, match="both content and text"):
        processor({"role": "user", "content": "Hi.", "text": "Bye."})


def test_fault_13_from_pretrained_loads(folder):
    loaded = Processor.from_pretrained(str(folder), trust_remote_code=True)
    assert (type(loaded), loaded.model_config.sampling_rate) == (Processor, 24_000)
    assert loaded(user("Hi.")).to("cpu")["input_ids"].shape[2] == 1 + N_VQ


def test_fault_14_files_may_differ_in_rate_and_be_paths(processor, tmp_path):
    paths, wanted = [], []
    for rate in (16_000, 44_100):
        samples = 0.1 * noise("file", rate // 2)
        soundfile.write(path := tmp_path / f"{rate}.wav", samples.numpy(), rate, "FLOAT")
        paths.append(path)
        wanted += processor.encode_audios_from_wav([samples], rate)
    assert [codes.shape for codes in wanted] == [(6, N_VQ)] * 2
    torch.testing.assert_close(processor.encode_audios_from_path(paths), wanted)
    torch.testing.assert_close(processor.encode_audios_from_path(paths[0]), wanted[:1])
    torch.testing.assert_close(processor(user("Hi.", paths)), processor(user("Hi.", wanted)))


def test_fault_15_one_dimension_is_mono(processor):
    wav = 0.1 * noise("mono", 3 * FRAME)
    forms = [wav, wav[None], torch.stack([2 * wav, 0 * wav]), wav.double().numpy()]
    first, *others = processor.encode_audios_from_wav(forms, 24_000)
    assert first.shape == (3, N_VQ) and all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (clip(0), "at least one frame"),
        (clip(2, 1020), "0 to 1023"),
        (clip(2, -1), "0 to 1023"),
        (clip(2).float(), "integers"),
        (clip(2, width=33), r"shape is \[2, 33\]"),
    ],
)
def test_fault_16_bad_codes_are_refused(processor, codes, message):
    with pytest.raises(TimbrelError, match=message):
        processor(user("Hi.", [codes]))
    with pytest.raises(TimbrelError, match=message):
        processor.decode_audio_codes([codes])


@pytest.mark.parametrize(("rows", "frames"), [(1, 0), (2, 0), (4, 0), (5, 1), (8, 4)])
def test_fault_17_cut_off_output_gives_its_whole_frames(processor, rows, frames):
    with pytest.warns(UserWarning, match="cut off"):
        (message,) = processor.decode([(0, reply(processor, AUDIO, clip(6))[:rows])])
    wanted = processor.decode_audio_codes([clip(frames)] if frames else [])
    torch.testing.assert_close(message.audio_codes_list, wanted)
    assert message.cut_off


def test_fault_18_lists_go_through_the_released_codec_both_ways(processor):
    codec = processor.audio_tokenizer
    wavs = [0.1 * noise("list", frames * FRAME + 7) for frames in (2, 40)]
    clips = processor.encode_audios_from_wav(wavs, 24_000, n_vq=32)
    for wav, codes, audio in zip(wavs, clips, processor.decode_audio_codes(clips), strict=True):
        assert torch.equal(codes, codec.encode(processor.loudness_normalize(wav)[None], 32)[0, :-1])
        one_pass = codec.decode(codec.dequantise(codes[None]), State())[0]
        torch.testing.assert_close(audio, one_pass, atol=1e-3, rtol=0)


def test_fault_19_a_flat_list_is_one_conversation_if_the_assistant_speaks(processor):
    turns = [user("Hi."), assistant([clip(2)])]
    torch.testing.assert_close(processor(turns, "continuation"), processor([turns], "continuation"))
    assert len(processor([user("One."), user("Two.")]).input_ids) == 2
    with pytest.raises(TimbrelError, match="last message must be the user's"):
        processor(turns)


def test_the_generators_layout_begins_its_delay_slots_a_row_earlier(processor):
    turns = [Turn("user", ["Hi."]), Turn("assistant", ["", ""], [clip(3).numpy()])]
    published, generated = (
        processor.prompt.rows(turns, "computing_loss", as_generated=flag) for flag in (False, True)
    )
    assert np.array_equal(published[:, 1:], generated[:, 1:])
    text = processor.tokenizer.decode(generated[:, 0].tolist(), skip_special_tokens=False)
    assert text.endswith(f"{START}{GEN * 2}{DELAY * 4}{END}<|im_end|>\n")


def test_ttsd_is_known_by_its_source_or_else_its_name_and_has_its_own_prompt(tmp_path):
    named = write_processor_files(tmp_path / "MOSS-TTSD-v1.0")
    dialogue = Processor.from_pretrained(named)
    content = dialogue.build_user_message("[S1] Hi.", [None, clip(1), None])["content"]
    assert f"(s):\n[S1]: None\n[S2]:\n{AUDIO}\n[S3]: None\n- Instruction:" in content
    assert content.endswith("- Language:\nNone\n- Scene:\nNone\n- Text:\n[S1] Hi.\n</user_inst>")
    assert "- Scene:" in spelled(dialogue, dialogue(UserMessage("Hi.")))
    with pytest.raises(TimbrelError, match="tokens"):
        dialogue.build_user_message("Hi.", tokens=9)
    (named / "processing_moss_tts.py").write_text("raise SystemExit")
    assert type(Processor.from_pretrained(named)) is Processor
    (named / "processing_moss_tts.py").write_text("raise SystemExit('- Scene:')")
    assert type(Processor.from_pretrained(named.rename(tmp_path / "mine"))) is DialogueProcessor


def test_a_stereo_codec_keeps_its_channels(tmp_path):
    model = write_processor_files(tmp_path / "model", n_vq=16, sampling_rate=48_000)
    settings = {"audio_tokenizer_name_or_path": str(write_moss_nano(tmp_path / "codec"))}
    (model / "processor_config.json").write_text(json.dumps(settings))
    stereo, wav = Processor.from_pretrained(model), 0.1 * noise("stereo", 2, 4 * 3840)
    codes, swapped = stereo.encode_audios_from_wav([wav, wav.flip(0)], 48_000)
    assert not torch.equal(codes, swapped)
    assert sound(stereo, codes).shape == wav.shape


def test_without_the_chat_template_only_the_content_is_encoded(processor):
    batch = processor(user("<|im_start|>"), apply_chat_template=False)
    assert spelled(processor, batch) == user("<|im_start|>")["content"]
    own = {"role": "user", "content": "<|im_start|>user\nHi.", "audio_codes_list": []}
    with pytest.raises(TimbrelError, match="ordinary text"):
        processor(own, apply_chat_template=False)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: p([]), "no conversation"),
        (lambda p: p(user("Hi."), mode="training"), "mode must be"),
        (lambda p: p(user("Hi."), n_vq=0), "n_vq"),
        (lambda p: p(user("\ud800")), "not text"),
        (lambda p: p({"role": "system", "content": "Hi."}), "role"),
        (lambda p: p({"role": "user", "txet": "Hi."}), "txet"),
        (lambda p: p([user("Hi."), assistant([])], "computing_loss"), "has 0 clips"),
        (lambda p: p([user("Hi."), assistant([], "Hm.")], "continuation"), "needs a clip"),
        (lambda p: p(user("Hi.", "missing.wav")), r"missing\.wav"),
        (lambda p: p.encode_audios_from_wav(torch.zeros(100), 24_000), "80 ms"),
        (lambda p: p.encode_audios_from_wav(torch.zeros(0), 16_000), "80 ms"),
        (lambda p: p.encode_audios_from_wav(torch.zeros(4000, 2), 24_000), "channels, samples"),
        (lambda p: p.encode_audios_from_wav(torch.zeros(4000).short(), 24_000), "floats"),
        (lambda p: p.from_pretrained("./no/such/folder"), "neither a folder"),
    ],
)
def test_mistakes_are_explained(processor, mistake, message):
    with pytest.raises(TimbrelError, match=message):
        mistake(processor)
