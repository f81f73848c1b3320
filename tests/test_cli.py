import json
import os
import subprocess
import sys

import pytest
import soundfile

from timbrel.models.folder import STARTER


def timbrel(*arguments, text=None, flags=(), **environment):
    command = [sys.executable, *flags, "-m", "timbrel", *map(str, arguments)]
    return subprocess.run(
        command,
        input=text or "",
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
    )


def imported(result):
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    result = timbrel("--help", flags=["-X", "importtime"])
    assert all(command in result.stdout for command in ("say", "prepare", "train", "info"))
    assert "cyclopts" in imported(result)
    assert not imported(result) & {"numpy", "pydantic", "torch"}


def test_info_describes_the_starter():
    facts = json.loads(timbrel("info", "--json").stdout)
    assert facts["voices"] == ["linda", "john"]
    assert "linda, john" in timbrel("info").stdout
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 16 * 2**20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["say", "Hi", "-o", "out.txt"], "ends in one of: .wav"),
        (["say", "Hi", "--model", "nowhere"], "nowhere is not a model"),
        (["say", "--file", "nowhere.txt"], "Cannot read nowhere.txt"),
        (["say", "Hi", "--threads", "0"], "threads must be"),
        (["info", "nowhere"], "nowhere is not a model"),
    ],
)
def test_a_mistake_is_one_message(arguments, message):
    result = timbrel(*arguments)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.download
@pytest.mark.usefixtures("starter")
def test_the_second_use_needs_neither_the_network_nor_torch(tmp_path, monkeypatch):
    arguments = ("say", "Hello.", "-o", tmp_path / "hello.wav", "--device", "cpu")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "HF_HOME"], str(tmp_path))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    result = timbrel(*arguments, flags=["-X", "importtime"], HF_HUB_OFFLINE="1", **homes)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["hello.wav"]  # so no telemetry's files
    assert "onnxruntime" in imported(result)
    assert not imported(result) & {"torch", "huggingface_hub"}
    assert 0.3 < soundfile.info(tmp_path / "hello.wav").duration < 2


@pytest.mark.download
@pytest.mark.usefixtures("starter")
def test_argument_file_and_standard_input_agree(tmp_path):
    (tmp_path / "text.txt").write_text("\ufeffA café.\r\n", "utf-8")
    ways = [(["A café."], None), (["--file", tmp_path / "text.txt"], None), ([], "A café.\n")]
    for number, (arguments, text) in enumerate(ways):
        timbrel(
            "say",
            *arguments,
            "--seed",
            1,
            "--voice",
            "john",
            "-o",
            tmp_path / f"{number}.wav",
            text=text,
        )
    assert len({(tmp_path / f"{number}.wav").read_bytes() for number in range(3)}) == 1


@pytest.mark.download
def test_prepare_train_and_say(two_clips, tmp_path):
    data, model = tmp_path / "data", tmp_path / "model"
    for arguments in (
        ("prepare", two_clips, "-o", data, "--language", "en"),
        ("train", data, "-o", model, "--size", "tiny", "--steps", 5),
        ("say", "Modern.", "--model", model, "-o", tmp_path / "out.wav"),
    ):
        result = timbrel(*arguments)
        assert result.returncode == 0, result.stderr
    assert soundfile.info(tmp_path / "out.wav").frames > 0
    facts = json.loads(timbrel("info", data, "--json").stdout)
    assert (facts["clips"], facts["skipped"], len(facts["speakers"])) == (2, 0, 1)
    assert facts["seconds"] == pytest.approx(3.7, abs=0.3)
