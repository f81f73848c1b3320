"""`timbrel check`."""

import sys
from pathlib import Path


def check(
    model: str | None = None,
    /,
    *,
    voice: str | None = None,
    language: str | None = None,
    sentences: Path | None = None,
    seed: int = 0,
    recogniser: str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Speak and transcribe a few sentences, to see whether a model works on this machine.

    Args:
        model: A model folder, a tuned voice's folder or a hub name. By default, the starter.
        voice: The voice to speak in.
        language: The language of --sentences.
        sentences: A UTF-8 file with a sentence on each line; needed for other than English.
        seed: Gives the same audio every time.
        recogniser: The Whisper model that listens (default: openai/whisper-small).
        device: cpu, cuda or cuda:N. By default a GPU if there is one.
        threads: CPU threads to use.
    """
    from timbrel.evaluation.check import check as check_model

    result = check_model(
        model,
        voice=voice,
        language=language,
        sentences=sentences,
        seed=seed,
        recogniser=recogniser,
        device=device,
        threads=threads,
    )
    print(result.summary())
    if not result.works:
        sys.exit(1)
