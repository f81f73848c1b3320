"""The text of a user's turn in MOSS-TTS, in its usual form and in TTSD's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from timbrel.errors import TimbrelError

PROCESSOR_FILE = "processing_moss_tts.py"
FIELDS = ("instruction", "tokens", "quality", "sound_event", "ambient_sound", "language", "text")


def user_pieces(
    fields: Mapping[str, object], speakers: Sequence[bool], dialogue: bool
) -> list[str]:
    """The text of a user turn. `speakers` says which of them have a reference clip.

    `dialogue` is MOSS-TTSD's form, which lists speakers without a clip too.
    """
    if dialogue and fields.get("tokens") is not None:
        raise TimbrelError("MOSS-TTSD's prompt cannot ask for a length. Leave out `tokens`.")
    pieces = ["<user_inst>\n- Reference(s):"]
    for number, has_clip in enumerate(speakers, 1):
        if has_clip:
            pieces[-1:] = [f"{pieces[-1]}\n[S{number}]:\n", ""]
        elif dialogue:
            pieces[-1] += f"\n[S{number}]: None"
    if not (speakers if dialogue else any(speakers)):
        pieces[-1] += "\nNone"
    for name in (*FIELDS[:-1], "scene", "text") if dialogue else FIELDS:
        pieces[-1] += f"\n- {name.replace('_', ' ').title()}:\n{fields.get(name)}"
    pieces[-1] += "\n</user_inst>"
    return pieces


def is_dialogue_model(folder: Path, name: str) -> bool:
    """TTSD's config is like the others'. Its processor's source, read and never run, is not."""
    if (folder / PROCESSOR_FILE).is_file():
        return b"- Scene:" in (folder / PROCESSOR_FILE).read_bytes()
    return "ttsd" in Path(name).name.lower()
