"""Whole runs: learning, stopping, resuming and several ranks."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from small_models import made_up_dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import timbrel
from timbrel import TimbrelError
from timbrel.data.dataset import Dataset
from timbrel.models.heads.depth import DepthHead
from timbrel.training import checkpoints

pytestmark = pytest.mark.download
NOISY = """size = "tiny"
steps = 60
batch_frames = 200
validate_every = 20
compile = false
model.backbone.dropout = 0.1
"""
# With no noise drawn per rank, the number of ranks changes only the order of sums.
EXACT = """size = "tiny"
steps = 4
batch_frames = 200
validate_every = 2
precision = "float32"
piece_rows = 64
model.head.scored_share = 1
model.corruption = { blanked_frames = 0, frame_noise = 0 }
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return made_up_dataset(tmp_path_factory.mktemp("training") / "data")


def command(dataset, output, config, *options, ranks=1):
    file = output.with_suffix(".toml")
    file.write_text(config)
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={ranks}",
    ] * (ranks > 1)
    arguments = [dataset, "-o", output, "--config", file, "--device", "cpu", *options]
    return [sys.executable, *launcher, "-m", "timbrel", "train", *map(str, arguments)]


def run(arguments):
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stderr


def interrupt(arguments, number, delay):
    """Send a signal `delay` seconds after the run has said that it is training."""
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        next(
            line
            for line in process.stderr
            if "Step 20/" in line or "Resuming" in line or "finished" in line
        )
        time.sleep(delay)
        process.send_signal(number)
        return process.stderr.read(), process.wait()


def last_weights(folder):
    return load_file(max(folder.glob("checkpoints/step-*")) / "model.safetensors")


def quick(dataset, output, **settings):
    return timbrel.train(
        dataset,
        output,
        **({"size": "tiny", "steps": 2, "batch_frames": 200, "device": "cpu"} | settings),
    )


@pytest.mark.parametrize(("kind", "language"), [("depth", "en"), ("delay", "en"), ("depth", "el")])
def test_a_tiny_model_learns_two_real_clips_and_gives_their_codes_back(
    two_clips, tmp_path, kind, language
):
    source = shutil.copytree(two_clips, tmp_path / "source")
    if language == "el":
        rows = "LJ001-0002|Δεν ήξερα τι να πω.\nLJ001-0008|Καλημέρα σε όλους σας.\n"
        (source / "metadata.csv").write_text(rows, "utf-8")
    timbrel.prepare(source, tmp_path / "data", language=language)
    head = {"kind": kind, "drawn_codebooks": 16, "scored_share": 1}
    timbrel.train(
        tmp_path / "data",
        tmp_path / "model",
        size="tiny",
        steps=150,
        learning_rate=0.01,
        validate_every=150,
        model={"head": head},
    )
    tts, clips = timbrel.load(tmp_path / "model", fast=False), Dataset(tmp_path / "data")
    assert len(clips) == 2
    for clip in (clips[0], clips[1]):
        traits = {"pitch": clip.traits["pitch"]}
        (piece,) = tts.plan(clip.text, temperature=0, traits=traits).pieces
        chunks = list(tts.engine.generate([piece.job()]))
        assert chunks[-1].finish_reason == "stop"
        np.testing.assert_array_equal(np.concatenate([chunk.codes for chunk in chunks]), clip.codes)


@pytest.fixture(scope="module")
def left_alone(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone") / "model"
    run(command(dataset, folder, NOISY))
    return folder


def test_a_run_killed_at_random_ends_with_the_same_bits(dataset, left_alone, tmp_path):
    # A checkpoint after every step, so that kills also land inside writes.
    arguments = command(dataset, tmp_path / "model", "checkpoint_minutes = 1e-6\n" + NOISY)
    rng = random.Random(0)
    for _ in range(3):
        assert interrupt(arguments, signal.SIGKILL, rng.uniform(0, 0.3))[1] == -signal.SIGKILL
    assert "Resuming from step" in run(arguments)
    torch.testing.assert_close(
        last_weights(tmp_path / "model"), last_weights(left_alone), atol=0, rtol=0
    )
    assert (tmp_path / "model/model.safetensors").read_bytes() == (
        left_alone / "model.safetensors"
    ).read_bytes()
    assert len(list((tmp_path / "model/checkpoints").iterdir())) == 3
    assert "already finished" in run(arguments)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(dataset, tmp_path, number):
    said, code = interrupt(
        command(dataset, tmp_path / "model", NOISY, "--steps", 10_000), number, 0.5
    )
    saved = json.loads(
        (max(tmp_path.glob("model/checkpoints/step-*")) / "progress.json").read_text()
    )
    assert f"saved at step {saved['step']}." in said
    assert code != 0
    assert "Traceback" not in said


def test_curves_samples_and_held_out_figures_are_recorded(left_alone):
    tags = EventAccumulator(str(left_alone / "logs")).Reload().Tags()
    assert {"training/loss", "validation/text_gain", "validation/stop_at_ends"} <= set(
        tags["scalars"]
    )
    assert tags["audio"] == ["sample"]


def test_the_best_weights_are_published_not_the_last(left_alone):
    records = map(json.loads, (left_alone / "logs/metrics.jsonl").read_text().splitlines())
    scores = {
        r["step"]: r["validation"]["loss"] - r["validation"]["stop_at_ends"]
        for r in records
        if "validation" in r
    }
    best = min(scores, key=scores.get)
    assert best < 60  # random codes can only be overfitted
    wanted = load_file(left_alone / f"checkpoints/step-{best:09d}/model.safetensors")
    torch.testing.assert_close(load_file(left_alone / "model.safetensors"), wanted, atol=0, rtol=0)


def test_other_folders_are_never_overwritten(dataset, left_alone, tmp_path):
    with pytest.raises(TimbrelError, match=r"different run \(other .*steps"):
        quick(dataset, left_alone)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(TimbrelError, match="not a training run"):
        quick(dataset, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_full_disk_keeps_the_last_checkpoint(dataset, tmp_path, monkeypatch, capsys):
    write = checkpoints.write_tensors

    def fill_up(tensors, path):
        if "step-000000002" in str(path):
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(tensors, path)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_tensors", fill_up)
        with pytest.raises(TimbrelError, match=r"No space left.*same command again"):
            quick(dataset, tmp_path)
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["step-000000001"]
    quick(dataset, tmp_path)
    assert "Resuming from step 1." in capsys.readouterr().err


def test_a_truncated_dataset_is_refused_before_anything_is_written(dataset, tmp_path):
    os.truncate(shutil.copytree(dataset, tmp_path / "data") / "codes.bin", 100)
    with pytest.raises(TimbrelError, match="truncated"):
        quick(tmp_path / "data", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_too_many_skips_stop_the_run_and_name_the_clips(dataset, tmp_path, monkeypatch, capsys):
    losses = DepthHead.losses
    monkeypatch.setattr(
        DepthHead,
        "losses",
        lambda *args: {name: x * torch.nan for name, x in losses(*args).items()},
    )
    with pytest.raises(
        TimbrelError, match=r"3 updates in a row.*non-finite loss \(clips (anna|ben)\d"
    ):
        quick(dataset, tmp_path, max_skips_in_a_row=3)
    assert "Epoch 1: non-finite loss 3 (" in capsys.readouterr().err


@pytest.fixture(scope="module")
def one_process(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one") / "model"
    run(command(dataset, folder, EXACT))
    return folder


def assert_same_run(folder, reference):
    """Within a hundredth of the way that the weights moved in the last two steps."""
    wanted, got = last_weights(reference), last_weights(folder)
    halfway = load_file(reference / "checkpoints/step-000000002/model.safetensors")
    for name in wanted:
        assert (got[name] - wanted[name]).norm() <= 0.01 * (halfway[name] - wanted[name]).norm(), (
            name
        )
    losses = [
        json.loads((max(f.glob("checkpoints/step-*")) / "progress.json").read_text())["best_loss"]
        for f in (folder, reference)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_two_ranks_match_one_and_their_checkpoints_load_in_one(
    dataset, one_process, tmp_path, parallel
):
    folder = tmp_path / "model"
    run(command(dataset, folder, EXACT, "--parallel", parallel, ranks=2))
    assert_same_run(folder, one_process)
    shutil.rmtree(folder / "checkpoints/step-000000004")
    assert "Resuming from step 2." in run(command(dataset, folder, EXACT))
    assert_same_run(folder, one_process)


def test_a_checkpoint_of_one_rank_loads_in_two_shards(dataset, one_process, tmp_path):
    folder = shutil.copytree(one_process, tmp_path / "model")
    shutil.rmtree(folder / "checkpoints/step-000000004")
    assert "Resuming from step 2." in run(
        command(dataset, folder, EXACT, "--parallel", "fsdp", ranks=2)
    )
    assert_same_run(folder, one_process)


FAULTS_ON_RANK_ONE = """
import os, torch
from timbrel.cli.main import main
from timbrel.models.heads.depth import DepthHead

losses, calls = DepthHead.losses, 0

def faulty(*args):
    global calls
    calls += 1
    if calls == 2:
        raise torch.OutOfMemoryError
    return losses(*args) | ({"loss": losses(*args)["loss"] * torch.nan} if calls == 4 else {})

if os.environ["RANK"] == "1":
    DepthHead.losses = faulty
main()
"""


def test_ranks_agree_on_faults_that_only_one_has(dataset, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTS_ON_RANK_ONE)
    arguments = command(dataset, tmp_path / "model", EXACT, ranks=2)
    module = arguments.index("timbrel")
    arguments[module - 1 : module + 1] = [str(tmp_path / "faulty.py")]
    said = run(arguments)
    assert "non-finite loss 1 (" in said
    assert "out of memory 1 (" in said
    assert all(tensor.isfinite().all() for tensor in last_weights(tmp_path / "model").values())
