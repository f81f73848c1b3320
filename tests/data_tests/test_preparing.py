"""`prepare` from end to end. Ready codes with a given pitch keep most of these tests offline."""

import errno
import os
import signal
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import ANY

import numpy as np
import pytest
import torch
from cyclopts import App
from filelock import FileLock
from sources_for_tests import (
    FILES,
    LJSPEECH,
    MODERN,
    SURPASSED,
    TEXTS,
    coded_record,
    coded_records,
    made_up_codes,
    read_sheet,
    skipped,
    write,
    write_audio,
    write_records,
)

from timbrel.audio.reading import read_audio
from timbrel.audio.signal import normalise_loudness
from timbrel.cli.prepare import prepare as prepare_command
from timbrel.data.dataset import ARRAY_FILES, INFO_FILE, Dataset
from timbrel.data.encoding import Encoder
from timbrel.data.english import EnglishEvidence
from timbrel.data.fast_encoder import load_encoder
from timbrel.data.prepare import prepare
from timbrel.errors import TimbrelError


@pytest.fixture
def source(tmp_path):
    return write_records(tmp_path / "ann/clips.jsonl", coded_records(150))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def undisturbed(source, tmp_path):
    return prepare(source, tmp_path / "undisturbed", codec="mimi")


def python(code, *arguments, **environment):
    path = os.pathsep.join(sys.path)
    return subprocess.Popen(
        [
            sys.executable,
            "-c",
            f"import sys\nfrom timbrel.data.prepare import prepare\n{code}",
            *arguments,
        ],
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"} | environment,
    )


def test_ready_codes_come_back(source, out):
    with pytest.raises(TimbrelError, match=r"clips\.jsonl:1 holds ready codes.*--codec"):
        prepare(source, out)
    info = prepare(source, out, codec="mimi")
    assert (info.clips, info.seconds, info.speakers, info.languages) == (150, 240, ["ann"], ["en"])
    example = Dataset(out)[149]
    assert (example.text, example.codes.dtype) == ("This is the clip 149.", np.uint16)
    assert np.array_equal(example.codes, made_up_codes(149))


def test_the_command_passes_labels_for_the_whole_source(source, out, capsys):
    app = App(result_action="return_value")
    app.default(prepare_command)
    labels = "--speaker [red]Bo[/] --language German --emotion angry:0.5 --trait a=-1 --trait b=2"
    app([str(source), "-o", str(out), "--codec", "mimi", *labels.split()])
    example = Dataset(out)[0]
    assert (example.speaker, example.language) == ("[red]Bo[/]", "de")
    assert (example.emotions, example.traits) == (
        {"angry": 0.5},
        {"a": -1, "b": 2, "pace": ANY, "pitch": 0},
    )
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Speakers: [red]Bo[/]" in printed.err


def test_a_model_sets_the_codebooks_but_does_not_vouch_for_codes(tmp_path, out, monkeypatch):
    config = SimpleNamespace(
        codec="kyutai/mimi", codebooks=24, head=SimpleNamespace(drawn_codebooks=20)
    )
    monkeypatch.setattr("timbrel.models.families.own.read_config", lambda folder: config)
    model = write(tmp_path / "model/model.safetensors").parent
    (model / "config.json").write_text("{}")
    records = [coded_record("Hi.", made_up_codes(0, 20, k).tolist()) for k in (32, 16, 16)]
    source = write_records(tmp_path / "clips.jsonl", records)
    with pytest.raises(TimbrelError, match="--codec"):
        prepare(source, out, model=model)
    info = prepare(source, out, model=model, codec="mimi")
    assert (info.codebooks, info.clips, info.skipped_by_reason) == (24, 1, {"bad-codes": 2})


def test_the_digest_covers_labels_and_conditioning(tmp_path):
    source = write_records(tmp_path / "clips.jsonl", coded_records(1))
    labels = [{}, {"speaker": "bo"}, {"language": "fr"}, {"emotion": "sad"}, {"emotion": "sad:0.5"}]
    digests = {
        prepare(source, tmp_path / str(number), codec="mimi", **label).digest
        for number, label in enumerate(labels)
    }
    assert len(digests) == len(labels)


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (TEXTS, "en"),
        (["Das will sie am Mittwoch abgeben.", "Was ist in 3 Tagen?"], "und"),
        (["Has comprado 3 libros.", "No me gusta."], "und"),
        (["Δεν ήξερα το 3."], "und"),
        (["Room 12."], "und"),
        (TEXTS * 4 + ["Der Lappen liegt auf dem Eisschrank."], "und"),
    ],
)
def test_english_is_assumed_only_on_evidence(texts, language):
    evidence = EnglishEvidence()
    for text in texts:
        evidence.add(text)
    assert {evidence.language_of(text) for text in texts} == {language}


def test_bad_clips_are_listed_and_the_rest_kept(tmp_path, out, capsys):
    good = made_up_codes(0).tolist()
    faults = {
        "copy": {"codes": good},
        "high": {"codes": [[2048] * 16] * 20},
        "negative": {"codes": [[-1] * 16] * 20},
        "ragged": {"codes": [[1, 2], [3]]},
        "fractions": {"codes": [[0.5] * 16] * 20},
        "sideways": {"codes": made_up_codes(1, frames=40).T.tolist()},
        "narrow": {"codes": made_up_codes(2, codebooks=8).tolist()},
        "wordless": {"text": "..."},
        "wordy": {"text": "=cmd " * 50},
        "huge": {"traits": {"pace": 1e6}},
    }
    records = [coded_record("Hi.", good) | {"id": name} | fault for name, fault in faults.items()]
    source = write_records(tmp_path / "clips.jsonl", coded_records(2) + records)
    info = prepare(source, out, codec="mimi")
    assert (info.clips, info.skipped) == (2, len(faults))
    assert skipped(out) == dict.fromkeys(faults, "bad-codes") | {
        "copy": "duplicate",
        "wordless": "no-text",
        "wordy": "text-length",
        "huge": "bad-row",
    }
    assert read_sheet(out / "skipped.csv")[-2]["text"].startswith("'=cmd")
    assert "Left out 10 clips: 6 bad-codes" in capsys.readouterr().err
    assert prepare(source, tmp_path / "all", codec="mimi", keep="duplicate,text-length").clips == 4


def test_a_run_that_kept_nothing_can_be_repeated_with_other_options(tmp_path, out):
    source = write_records(tmp_path / "m.jsonl", [coded_records(1)[0] | {"text": "word " * 99}])
    with pytest.raises(TimbrelError, match=r"No clip is usable.*m\.jsonl:1.*cannot be said"):
        prepare(source, out, codec="mimi")
    assert prepare(source, out, codec="mimi", keep=["text-length"]).clips == 1


def test_only_the_same_job_may_use_a_folder(source, out, tmp_path, capsys):
    info = prepare(source, out, codec="mimi")
    before = {file: file.stat().st_mtime_ns for file in out.iterdir()}
    assert prepare(source, out, codec="mimi") == info
    assert "already prepared" in capsys.readouterr().err
    with pytest.raises(TimbrelError, match=r"other options \(speaker\)"):
        prepare(source, out, codec="mimi", speaker="bo")
    with pytest.raises(TimbrelError, match="was prepared from"):
        prepare(write_records(tmp_path / "other.jsonl", coded_records(2)), out, codec="mimi")
    with pytest.raises(TimbrelError, match="changed"):
        prepare(write_records(source, coded_records(3)), out, codec="mimi")
    with pytest.raises(TimbrelError, match="not the output of this command"):
        prepare(source, source.parent, codec="mimi")
    assert {file: file.stat().st_mtime_ns for file in out.iterdir()} == before


def test_two_runs_cannot_write_one_folder(source, out):
    with FileLock(write(out / ".prepare.lock")), pytest.raises(TimbrelError, match="Another"):
        prepare(source, out, codec="mimi")


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_killed_run_resumes(source, out, undisturbed, capsys):
    die_in_the_third_part = (
        "import os, numpy\nsave = numpy.savez\n"
        "def savez(path, **arrays):\n"
        "    save(path, **arrays)\n"
        "    if path.name.endswith('2.npz'): os.kill(os.getpid(), 9)\n"
        "numpy.savez = savez\nprepare(*sys.argv[1:], codec='mimi')"
    )
    assert python(die_in_the_third_part, source, out).wait() == -signal.SIGKILL
    with pytest.raises(TimbrelError, match="not a prepared dataset"):
        Dataset(out)
    assert prepare(source, out, codec="mimi") == undisturbed
    assert "Resumed: 128 of 150" in capsys.readouterr().err
    assert not (out / "unfinished").exists()


@pytest.mark.parametrize("victim", ["0000001.npz", "codes.bin", "skipped.csv", "out/dataset.json"])
def test_a_full_disk_is_reported_and_loses_nothing(source, out, undisturbed, monkeypatch, victim):
    really_open = Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        folder, _, name = victim.rpartition("/")
        if mode != "rb" and path.name.endswith(name) and folder in ("", path.parent.name):
            raise OSError(errno.ENOSPC, "No space left on device")
        return really_open(path, mode, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_on_a_full_disk)
        with pytest.raises(TimbrelError, match=r"No space left.*run the same command again"):
            prepare(source, out, codec="mimi")
    assert not (out / INFO_FILE).exists()
    assert prepare(source, out, codec="mimi") == undisturbed


def test_an_edit_after_an_interruption_is_not_missed(source, out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt  # A background job ignores the signal itself.

    with monkeypatch.context() as patch:
        patch.setattr("timbrel.data.preparation.pack", interrupt)
        with pytest.raises(KeyboardInterrupt):
            prepare(source, out, codec="mimi")
    write(source, source.read_text().replace("the clip 70.", "the mended one."))
    prepare(source, out, codec="mimi")
    assert Dataset(out)[70].text == "This is the mended one."


@pytest.mark.parametrize("name", [*ARRAY_FILES, INFO_FILE])
def test_a_truncated_dataset_is_refused_and_can_be_rebuilt(source, out, name):
    info = prepare(source, out, codec="mimi", traits="pace=1")
    os.truncate(out / name, (out / name).stat().st_size - 3)
    with pytest.raises(TimbrelError, match="Invalid JSON" if name == INFO_FILE else "truncated"):
        Dataset(out)
    assert prepare(source, out, codec="mimi", traits="pace=1") == info


def test_two_processes_share_the_work_and_match_one(source, out, undisturbed):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    count_own_parts = (
        "from timbrel.data.parts import Part\nwrite, written = Part.write, []\n"
        "Part.write = lambda *arguments: written.append(write(*arguments))\n"
        "prepare(*sys.argv[1:], codec='mimi')\nsys.exit(10 + len(written))"
    )
    meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    ranks = [python(count_own_parts, source, out, RANK=rank, **meeting) for rank in "01"]
    try:
        assert [rank.wait(120) - 10 for rank in ranks] == [2, 1]
    finally:
        for rank in ranks:
            rank.kill()
    assert Dataset(out).info == undisturbed


def test_memory_does_not_grow_with_the_audio(tmp_path):
    def peak(clips):
        folder = tmp_path / str(clips)
        for number in range(clips):
            np.save(write(folder / f"{number}.npy"), made_up_codes(number, frames=2000))
        records = [coded_record("Hi.", f"{number}.npy") for number in range(clips)]
        source = write_records(folder / "clips.jsonl", records)
        tracemalloc.start()
        prepare(source, folder / "out", codec="mimi", keep="text-length", threads=1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    threads = torch.get_num_threads()
    try:
        assert peak(512) < 1.2 * peak(128)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.download
def test_recordings_give_the_codecs_codes_alone_or_in_a_batch(out, tmp_path, monkeypatch):
    codec = load_encoder("mimi", torch.device("cpu"))
    monkeypatch.setattr("timbrel.data.encoding.load_encoder", lambda *_: codec)
    info = prepare(LJSPEECH, out, device="cpu")
    assert (info.speakers, info.languages, info.codebooks) == (["ljspeech"], ["en"], 16)
    monkeypatch.setattr(Encoder, "_batches", lambda self, lengths: [list(lengths)])
    prepare(LJSPEECH, tmp_path / "batched", device="cpu")
    for number, file in enumerate(FILES):
        samples = torch.from_numpy(normalise_loudness(read_audio(file, 24_000)))
        expected = codec.encode(samples[None], 16)[0].numpy()
        assert np.array_equal(Dataset(out)[number].codes, expected)
        assert np.mean(Dataset(tmp_path / "batched")[number].codes[:, 0] == expected[:, 0]) > 0.9


@pytest.mark.download
def test_bad_recordings_never_stop_the_run(tmp_path, out):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, len(MODERN))
    sounds = {
        "a": MODERN,
        "copy": MODERN,
        "silent": 0 * MODERN,
        "noise": noise,
        "untold": SURPASSED,
    }
    sounds |= {"loud": np.clip(8 * MODERN, -1, 1), "endless": np.tile(MODERN, 40)}
    for name, samples in sounds.items():
        write_audio(tmp_path / f"in/{name}.{'flac' if name == 'copy' else 'wav'}", samples)
    write(tmp_path / "in/broken.wav", "RIFF")
    for name in {*sounds, "broken"} - {"untold"}:
        write(tmp_path / f"in/{name}.txt", TEXTS[0])
    assert prepare(tmp_path / "in", out).clips == 1
    assert skipped(out) == {
        "broken": "unreadable",
        "copy": "duplicate",
        "endless": "text-length",
        "loud": "clipped",
        "noise": "noise",
        "silent": "silent",
        "untold": "no-text",
    }


@pytest.mark.download
def test_the_number_of_codebooks_can_be_chosen(two_clips, out):
    with pytest.raises(TimbrelError, match=r"--codebooks must be from \d+ to 32"):
        prepare(two_clips, out, codebooks=33)
    assert prepare(two_clips, out, codebooks=32).codebooks == 32
