"""`timbrel say`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from timbrel.errors import TimbrelError


def say(
    text: str | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("speech.wav"),
    file: Path | None = None,
    conversation: Path | None = None,
    subtitles: Path | None = None,
    model: str | None = None,
    voice: list[str] | None = None,
    language: str | None = None,
    emotion: str | None = None,
    trait: list[str] | None = None,
    duration: float | None = None,
    reference: list[Path] | None = None,
    reference_text: list[str] | None = None,
    continue_from: Path | None = None,
    instruction: str | None = None,
    quality: str | None = None,
    sound_event: str | None = None,
    ambient_sound: str | None = None,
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
        text: What to say; it may hold [pause 1.5s], [S1] and [S2]. By default, standard input.
        output: A .wav, .flac, .mp3, .ogg or .opus file.
        file: A UTF-8 text file to read out.
        conversation: A JSON list of turns, each with a role and text or audio.
        subtitles: Also write this .srt file.
        model: A model folder, tuned voice or hub name. By default, the bundled starter.
        voice: A name, or a blend such as linda:0.67,john:0.33. Repeat it for [S2] and so on.
        language: One that the model was trained on, such as en.
        emotion: A name, or a mix such as angry:0.5,whisper:0.5.
        trait: NAME=VALUE, such as pace=0.5; may be repeated. `timbrel info` lists the names.
        duration: How many seconds the speech should last.
        reference: A clip of the voice to speak in. Repeat it for [S2] and so on.
        reference_text: What that clip says.
        continue_from: A clip to carry on from. Only the new audio is written.
        instruction: How to speak, in words, for models that take it.
        quality: For models that take it.
        sound_event: For models that take it.
        ambient_sound: For models that take it.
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
    from timbrel.cli.progress import progress_bar
    from timbrel.synthesiser import load
    from timbrel.text.subtitles import timestamp

    check_output(output)
    if sum(given is not None for given in (text, file, conversation)) > 1:
        raise TimbrelError("Give only one of the text, --file and --conversation.")
    script = (
        _read_turns(conversation) if conversation else _read_text(file) if text is None else text
    )
    tts = load(model, device=device, threads=threads)
    with progress_bar("speaking") as progress, _naming(file or conversation):
        saved = tts.say_to_file(
            script,
            output,
            subtitles=subtitles,
            progress=progress,
            voice=[*voice] if voice else None,
            language=language,
            emotion=emotion,
            traits=",".join(trait or ()),
            duration=duration,
            reference=[*reference] if reference else None,
            reference_text=reference_text,
            continue_from=continue_from,
            instruction=instruction,
            quality=quality,
            sound_event=sound_event,
            ambient_sound=ambient_sound,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            repetition_penalty=repetition_penalty,
            repetition_window=repetition_window,
            seed=seed,
        )
    outcome = f"{saved.seconds:.1f} s, finish reason: {saved.finish_reason}"
    print(f"Wrote {output} ({outcome}).", file=sys.stderr)
    for cue in saved.cues:
        if cue.finish_reason != "stop":
            fault = "was cut off" if cue.finish_reason == "length" else "came out too short"
            where = f"At {timestamp(cue.start)}, {cue.text!r}"
            print(f"{where} {fault} in every take. Try another --seed.", file=sys.stderr)


@contextmanager
def _naming(file: Path | None) -> Iterator[None]:
    """Put the file's name before a mistake that has a place in it."""
    try:
        yield
    except TimbrelError as error:
        if file and str(error).startswith(("Line ", "Turn ")):
            raise TimbrelError(f"{file}: {error}") from None
        raise


def _read_turns(file: Path) -> list[Any]:
    try:
        turns = json.loads(_read_text(file))
    except json.JSONDecodeError as error:
        raise TimbrelError(f"{file}, line {error.lineno}: not JSON ({error.msg}).") from None
    if not isinstance(turns, list):
        raise TimbrelError(
            f'{file} must hold a list of turns, as in [{{"role": "user", "text": "Hi."}}].'
        )
    for turn in turns:
        if isinstance(turn, dict) and isinstance(turn.get("audio"), str):
            turn["audio"] = file.parent / Path(turn["audio"]).expanduser()
    return turns


def _read_text(file: Path | None) -> str:
    from timbrel.storage import read_text

    if not file and sys.stdin.isatty():
        raise TimbrelError('Give something to say, as in: timbrel say "Hello." -o hello.wav')
    return read_text(file)
