"""Each control changes the starter's audio the way it says."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import torch
from test_mimi import decibels

from timbrel import TimbrelError, Turn
from timbrel.audio.pitch import median_pitch
from timbrel.engine.references import References
from timbrel.nn.state import State

pytestmark = pytest.mark.download
TEXTS = [
    "We walked along the river all day.",
    "Nobody knew where the old road went.",
    "It was warm.",
]


def pitch_and_length(tts, **options):
    speeches = tts.say_many(TEXTS, seed=0, **options)
    samples = np.concatenate([speech.samples for speech in speeches])
    return median_pitch(samples, tts.sample_rate), len(samples)


def test_pace_and_pitch_move_what_they_name(starter):
    slow, quick, low, high = (
        pitch_and_length(starter, traits={name: value})
        for name in ("pace", "pitch")
        for value in (-1, 1)
    )
    assert slow[1] / quick[1] > 1.3
    assert high[0] / low[0] > 1.3
    assert (slow[0] / quick[0], high[1] / low[1]) == pytest.approx((1, 1), abs=0.15)


def test_a_blend_lies_between_its_voices(starter):
    linda, blend, john = (
        pitch_and_length(starter, voice=v)[0] for v in ("linda", "linda,john", "john")
    )
    assert john * 1.12 < blend < linda / 1.12


@pytest.mark.parametrize("share", [0.8, 1.25])
def test_a_duration_is_met(starter, share):
    seconds = share * starter.plan(TEXTS[1]).seconds
    assert starter.say(TEXTS[1], duration=seconds, seed=0).seconds == pytest.approx(
        seconds, rel=0.05
    )


def test_a_reference_gives_the_voice_in_any_form_and_at_any_level(starter, tmp_path):
    clip = starter.say(TEXTS[0], voice="john", seed=1)
    clip.save(tmp_path / "john.wav")
    forms = (
        tmp_path / "john.wav",
        (tmp_path / "john.wav").read_bytes(),
        (clip.samples / 8, 24_000),
    )
    for reference in forms:
        assert pitch_and_length(starter, reference=reference)[0] < 140
    with pytest.raises(TimbrelError, match="reference text is too short"):
        starter.say("Hi.", reference=clip, reference_text="We.")


def test_a_reference_file_is_encoded_once_and_other_clips_are_never_stored(
    mimi, two_clips, tmp_path, monkeypatch
):
    monkeypatch.setenv("TIMBREL_CACHE", str(tmp_path))
    clip = two_clips / "wavs" / "LJ001-0002.flac"
    monkeypatch.setattr("timbrel.engine.references.load_codec", lambda name: mimi)
    References(mimi.spec, 8).hear(clip.read_bytes())
    assert not list(tmp_path.iterdir())
    first = References(mimi.spec, 8).hear(clip)
    monkeypatch.delattr("timbrel.engine.references.load_codec")
    np.testing.assert_array_equal(References(mimi.spec, 8).hear(clip).codes, first.codes)


def test_a_continuation_is_exactly_the_audio_after_the_clip(
    plain_starter, mimi, two_clips, monkeypatch
):
    backend, latents = plain_starter.engine.backend, []
    run = backend.run

    def note_latents(program, inputs):
        latents.extend([inputs["latent"]] if program == "decode" else [])
        return run(program, inputs)

    monkeypatch.setattr(backend, "run", note_latents)
    options = {"continue_from": two_clips / "wavs" / "LJ001-0002.flac", "seed": 0}
    (piece,) = plain_starter.plan("It was warm.", **options).pieces
    new = np.concatenate(list(plain_starter.stream("It was warm.", **options)))
    both = mimi.decode(torch.cat(latents, dim=1), State())[0].numpy()
    assert decibels(both[len(piece.primer) * 1920 :] * piece.gain, new) > 60


def test_a_recorded_turn_gives_its_role_a_voice(starter):
    john = starter.say(TEXTS[0], voice="john", seed=1)
    speech = starter.say(
        [Turn("user", TEXTS[0], john), Turn("assistant", TEXTS[1]), Turn("user", TEXTS[1])], seed=0
    )
    parts = [speech.samples[round(c.start * 24_000) : round(c.end * 24_000)] for c in speech.cues]
    assert [median_pitch(part, 24_000) < 140 for part in parts] == [True, False, True]


def test_a_long_text_is_written_in_flat_memory(starter, tmp_path, monkeypatch):
    monkeypatch.setattr("timbrel.engine.takes.BATCHES_AT_ONCE", 1)
    monkeypatch.setattr(starter.engine.backend, "batch_slots", 4)
    peaks, reported = [], []
    for count in (8, 8, 40):  # the first run fills the pool of state
        tracemalloc.start()
        text = "\n\n".join([TEXTS[0]] * count)
        saved = starter.say_to_file(
            text, tmp_path / "a.wav", seed=0, progress=lambda *p: reported.append(p)
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert soundfile.info(tmp_path / "a.wav").duration == saved.seconds
    assert (len(saved.cues), reported[-1]) == (40, (40, 40))
    assert peaks[2] - peaks[1] < 0.5 * saved.seconds * 24_000 * 4


@pytest.mark.usefixtures("starter")
def test_the_command_renders_a_conversation_with_subtitles(tmp_path):
    turns = [
        {"role": "user", "text": "Is it $5?"},
        {"role": "assistant", "text": "No. [pause 1s] Six."},
    ]
    (tmp_path / "talk.json").write_text(json.dumps(turns))
    options = ["--conversation", "talk.json", "--subtitles", "talk.srt", "-o", "talk.flac"]
    subprocess.run([sys.executable, "-m", "timbrel", "say", *options], cwd=tmp_path, check=True)
    assert (tmp_path / "talk.srt").read_text().splitlines()[2::4] == ["Is it $5?", "No.", "Six."]
    assert soundfile.info(tmp_path / "talk.flac").duration > 3
