"""`timbrel tune`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import timbrel


def tune(
    source: str,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    name: str | None = None,
    model: str | None = None,
    codec: str | None = None,
    language: str | None = None,
    speaker: str | None = None,
    emotion: str | None = None,
    trait: list[str] | None = None,
    keep: list[str] | None = None,
    max_seconds: float | None = None,
    longest_pause: float | None = None,
    transcribe: bool = False,
    include: str | None = None,
    config: Path | None = None,
    steps: int | None = None,
    seed: int | None = None,
    batch_frames: int | None = None,
    learning_rate: float | None = None,
    rank: int | None = None,
    alpha: float | None = None,
    dropout: float | None = None,
    targets: str | None = None,
    full: bool | None = None,
    strength: float | None = None,
    no_eval: bool = False,
    sentences: Path | None = None,
    recogniser: str | None = None,
    speaker_encoder: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Teach a model a new voice, and report how well that went. The same command again resumes.

    Args:
        source: Anything that `timbrel prepare` takes, or a prepared dataset.
        output: The voice's folder.
        name: The new voice's name. Several speakers keep their own names.
        model: The model to start from. By default, the bundled starter.
        codec: As for `timbrel prepare`.
        language: As for `timbrel prepare`.
        speaker: As for `timbrel prepare`.
        emotion: As for `timbrel prepare`.
        trait: As for `timbrel prepare`.
        keep: As for `timbrel prepare`.
        max_seconds: As for `timbrel prepare`.
        longest_pause: As for `timbrel prepare`. For our own models, 0.24 by default.
        transcribe: Have Whisper write the text of recordings that have none.
        include: As for `timbrel prepare`.
        config: A TOML file of settings; options override it.
        steps: Updates to make. By default, as suits the amount of speech.
        seed: Of the adapter's first weights and the order of the data.
        batch_frames: Frames in one update.
        learning_rate: At its peak.
        rank: Of the LoRA matrices.
        alpha: Their scale is alpha / rank. By default, twice the rank.
        dropout: On their input.
        targets: Layers to adapt, as in q_proj,v_proj, or a regular expression.
        full: Train every weight instead of an adapter.
        strength: Of the finished adapter, up to 1. By default, as much as keeps the voice clear.
        no_eval: Skip the report.
        sentences: A file of sentences for the report, one on each line.
        recogniser: The Whisper model that judges, and transcribes.
        speaker_encoder: As for `timbrel eval`.
        device: cpu, cuda or cuda:N. By default a GPU if there is one.
        threads: CPU threads to use.
    """
    tuned = timbrel.tune(
        source,
        output,
        name=name,
        model=model,
        codec=codec,
        language=language,
        speaker=speaker,
        emotion=emotion,
        traits=",".join(trait or ()),
        keep=keep,
        max_seconds=max_seconds,
        longest_pause=longest_pause,
        transcribe=transcribe,
        include=include,
        config=config,
        steps=steps,
        seed=seed,
        batch_frames=batch_frames,
        learning_rate=learning_rate,
        rank=rank,
        alpha=alpha,
        dropout=dropout,
        targets=targets,
        full=full,
        strength=strength,
        evaluate=not no_eval,
        sentences=sentences,
        recogniser=recogniser,
        speaker_encoder=speaker_encoder,
        device=device,
        threads=threads,
    )
    if tuned.report:
        print(tuned.report.summary())
    print(f'Try it: timbrel say --model {shlex.quote(str(output))} "Hello."', file=sys.stderr)
