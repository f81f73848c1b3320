"""Which recordings, voices and sentences an evaluation takes."""

import json

import numpy as np
import pytest
import soundfile

from timbrel.audio.reading import decode
from timbrel.codecs.catalogue import MIMI
from timbrel.data.clip import Clip
from timbrel.data.dataset import sentence_hash
from timbrel.data.writer import write_dataset
from timbrel.errors import TimbrelError
from timbrel.evaluation.recordings import Recordings
from timbrel.evaluation.sentences import built_in_sentences
from timbrel.evaluation.trial import match_speakers, plan_trials
from timbrel.models.voice import Base, Voice

HARVARD = built_in_sentences()
TEXTS = [HARVARD[0], f"Well. {HARVARD[1].upper()}", *(f"Satz {n}." for n in range(6))]


@pytest.fixture
def sound(two_clips):
    return decode(two_clips / "wavs" / "LJ001-0002.flac")


@pytest.fixture
def source(tmp_path, sound):
    """Two speakers, whose clips have the same ids and texts. Bo's are half as loud."""
    for speaker, gain in (("ann", 1), ("bo", 0.5)):
        soundfile.write(tmp_path / f"{speaker}.wav", gain * sound[0], sound[1])
    rows = [
        {"id": str(n), "audio": f"{speaker}.wav", "text": text, "speaker": speaker, "lang": lang}
        for speaker, lang in (("ann", "en"), ("bo", "de"))
        for n, text in enumerate(TEXTS)
    ]
    (tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "clips.jsonl"


def tuned(**speakers):
    base = Base(source="starter", revision=None, digest="")
    return Voice(base=base, speakers=speakers, language="en", held_out=[])


def test_held_out_clips_are_preferred_and_trained_sentences_dropped(source):
    real = Recordings(source, None, map(sentence_hash, TEXTS[4:]), HARVARD)
    english, german = plan_trials({"a": "ann", "b": "bo"}, real, ["en", "de"], None, True)
    assert sorted(clip.text for clip in english.clips) == TEXTS[4:]
    assert (english.sentences, english.notes) == (HARVARD[2::2], [])
    assert (german.language, sorted(german.sentences)) == ("de", TEXTS[4:])

    real = Recordings(source, None, [sentence_hash(TEXTS[0])], HARVARD)
    (trial,) = plan_trials({"a": "ann"}, real, ["en"], None, True)
    assert (trial.clips[0].text, trial.sentences[:2]) == (TEXTS[0], [HARVARD[0], HARVARD[2]])
    assert trial.notes[0].startswith("7 of the 8 real clips are not among those held out")


def test_voices_find_their_speakers(source, two_clips):
    both, one = (Recordings(place, None, (), ()) for place in (source, two_clips))
    assert match_speakers(["x", "bo"], None, None, both) == ({"bo": "bo"}, [])
    assert match_speakers(["x", "y"], None, "y", one)[0] == {"y": "ljspeech"}
    assert match_speakers(["a", "x"], tuned(a="moved"), None, one)[0] == {"a": "ljspeech"}
    pairs, (note,) = match_speakers(["a", "c", "x"], tuned(a="ann", c="cy"), None, both)
    assert (pairs, note[:17]) == ({"a": "ann"}, "Not evaluated: c.")
    with pytest.raises(TimbrelError, match="no speaker named x; it has ann, bo"):
        match_speakers(["x"], None, None, both)


def test_a_dataset_takes_its_sound_from_the_source_where_it_can(source, sound, tmp_path):
    clips = [
        Clip(name, TEXTS[2], "bo", "de", "", codes=np.zeros((frames, 16), int))
        for name, frames in (("2", 24), ("cut-from-a-long-one", 24), ("2", 60))
    ]
    write_dataset(tmp_path / "data", clips, MIMI, 16)
    real = Recordings(source, tmp_path / "data", (), ())
    (trial,) = plan_trials({"b": "bo"}, real, ["de"], None, False)
    (found,) = [clip.sound[0] for clip in trial.clips if clip.sound]
    assert found == pytest.approx(sound[0] / 2, abs=1e-4)
    assert any(note.startswith("2 of the 3 real clips are decoded") for note in trial.notes)
    assert real.minutes("bo") == pytest.approx(108 / 12.5 / 60)
    alone = Recordings(tmp_path / "data", None, (), ()).choose(["bo"], 30)["bo"]
    assert [clip.sound for clip in alone] == [None] * 3


def test_a_long_untranscribed_recording_is_taken_in_pieces(sound, tmp_path):
    (folder := tmp_path / "cy").mkdir()
    soundfile.write(folder / "talk.wav", np.tile(sound[0], 20), sound[1])
    soundfile.write(folder / "silent.wav", 0 * sound[0], sound[1])
    (folder / "broken.wav").write_text("RIFF")
    real = Recordings(folder, None, (), HARVARD)
    (trial,) = plan_trials({"c": "cy"}, real, ["en"], None, False)
    assert [len(clip.sound[0]) / sound[1] for clip in trial.clips] == [8] * 4
    with pytest.raises(TimbrelError, match="--sentences"):
        plan_trials({"c": "cy"}, real, ["de"], None, False)
