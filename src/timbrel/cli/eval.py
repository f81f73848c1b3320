"""`timbrel eval`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import timbrel


def evaluate(
    model: str,
    /,
    *,
    recordings: str,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    voice: str | None = None,
    language: str | None = None,
    sentences: Path | None = None,
    seed: int = 0,
    recogniser: str | None = None,
    speaker_encoder: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Measure how clearly a model or tuned voice speaks, and how like the real speaker.

    Args:
        model: A tuned voice's folder, a model folder, a hub name, or starter.
        recordings: The real speaker: a source that prepare takes, or a prepared dataset.
        output: The folder for report.json and report.html.
        voice: The voice to evaluate. By default, those whose speakers are in the recordings.
        language: The language to speak. By default, that of the recordings.
        sentences: A UTF-8 file with a sentence on each line. By default, built-in English
            sentences, or for other languages the held-out texts.
        seed: The same for every sentence, before and after tuning.
        recogniser: The Whisper model that listens (default: openai/whisper-small).
        speaker_encoder: ge2e (the default), ecapa, or a folder with ECAPA's weights.
        device: cpu, cuda or cuda:N. By default a GPU if there is one.
        threads: CPU threads to use.
    """
    report = timbrel.evaluate(
        model,
        recordings,
        output,
        voice=voice,
        language=language,
        sentences=sentences,
        seed=seed,
        recogniser=recogniser,
        speaker_encoder=speaker_encoder,
        device=device,
        threads=threads,
    )
    print(f"Wrote {output / 'report.html'} and report.json.", file=sys.stderr)
    print(report.summary())
