"""`timbrel train`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import timbrel


def train(
    *datasets: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    config: Path | None = None,
    size: str | None = None,
    head: Literal["depth", "delay"] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    batch_frames: int | None = None,
    learning_rate: float | None = None,
    attention: str | None = None,
    parallel: str | None = None,
    checkpoint_activations: bool | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Train a model from nothing. The same command again resumes it.

    Args:
        datasets: Folders that `timbrel prepare` wrote.
        output: The model's folder.
        config: A TOML file of settings; options override it.
        size: tiny, small (the default), medium, large or xlarge.
        head: The frame head: depth (the default) or delay.
        steps: Updates to make. By default, 12 epochs.
        seed: Of the initial weights and the order of the data.
        batch_frames: Frames in one update, over all processes.
        learning_rate: At its peak.
        attention: auto, flash, efficient, cudnn or math. Also TIMBREL_ATTENTION.
        parallel: Under torchrun, ddp (the default) or fsdp.
        checkpoint_activations: Recompute layers in the backward pass, to save memory.
        device: cpu, cuda or cuda:N. By default a GPU if there is one.
        threads: CPU threads to use.
    """
    timbrel.train(
        datasets,
        output,
        config=config,
        size=size,
        head=head,
        steps=steps,
        seed=seed,
        batch_frames=batch_frames,
        learning_rate=learning_rate,
        attention=attention,
        parallel=parallel,
        checkpoint_activations=checkpoint_activations,
        device=device,
        threads=threads,
    )
