"""`timbrel say`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from timbrel.errors import TimbrelError


def say(
    text: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("speech.wav"),
    file: Path | None = None,
    model: str | None = None,
    voice: str | None = None,
    language: str | None = None,
    emotion: str | None = None,
    trait: list[str] | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    repetition_penalty: float | None = None,
    repetition_window: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> None:
    """Speak text into an audio file.

    Args:
        text: What to say. Without it or --file, standard input is read.
        output: A .wav, .flac, .mp3, .ogg or .opus file.
        file: A UTF-8 text file to read out.
        model: A model folder or hub name. By default, the bundled starter.
        voice: A name, or a blend such as linda:0.67,john:0.33. `timbrel info` lists them.
        language: One that the model was trained on, such as en.
        emotion: A name, or a mix such as angry:0.5,whisper:0.5.
        trait: NAME=VALUE; may be repeated.
        temperature: 0 always takes the likeliest code; higher is more varied.
        top_k: Draw from this many likeliest codes; 0 for all.
        top_p: Draw from the likeliest codes that together have this probability.
        repetition_penalty: Above 1, discourages codes that were drawn recently.
        repetition_window: How many frames count as recent.
        seed: Gives the same audio every time.
        device: cpu, cuda or cuda:N. By default a GPU if there is one.
        threads: CPU threads to use.
    """
    from timbrel.audio.writing import check_output
    from timbrel.synthesiser import load

    check_output(output)
    words = _read_text(text, file)
    speech = load(model, device=device, threads=threads).say(
        words,
        voice=voice,
        language=language,
        emotion=emotion,
        traits=",".join(trait or ()),
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
        repetition_window=repetition_window,
        seed=seed,
    )
    speech.save(output)
    print(
        f"Wrote {output} ({speech.seconds:.1f} s, finish reason: {speech.finish_reason}).",
        file=sys.stderr,
    )
    if speech.finish_reason == "length":
        print(
            "The model did not stop by itself, so the speech was cut off. Try another --seed.",
            file=sys.stderr,
        )


def _read_text(text: str | None, file: Path | None) -> str:
    if text is not None and file:
        raise TimbrelError("Give the text or --file, not both.")
    if text is not None:
        return text
    if not file and sys.stdin.isatty():
        raise TimbrelError('Give something to say, as in: timbrel say "Hello." -o hello.wav')
    try:
        return (file.read_bytes() if file else sys.stdin.buffer.read()).decode("utf-8-sig")
    except OSError as error:
        raise TimbrelError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TimbrelError(
            f"{file or 'Standard input'}, line {line}: not UTF-8. Save it as UTF-8."
        ) from None
