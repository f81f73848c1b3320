"""The turns of a conversation."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from timbrel.engine.options import Weights
from timbrel.engine.references import Clip
from timbrel.errors import TimbrelError


@dataclass(frozen=True, eq=False)
class Turn:
    """Text to speak, or `audio` to play as it is, which gives that role's later turns their voice.

    The other fields override the request's options for this turn.
    """

    role: Literal["user", "assistant"]
    text: str = ""
    audio: Clip | None = None
    voice: Weights | None = None
    language: str | None = None
    emotion: Weights | None = None
    traits: Weights | None = None


def read_turn(given: Turn | Mapping[str, Any]) -> Turn:
    if isinstance(given, Mapping):
        # Chat formats call the text `content`.
        values = {"text" if key == "content" else key: value for key, value in given.items()}
        known = [field.name for field in fields(Turn)]
        if values.keys() - known or len(values) < len(given) or "role" not in values:
            raise TimbrelError(
                f"It has the keys {', '.join(map(str, given))}. Give a role, and any of: "
                f"{', '.join(known[1:])}."
            )
        given = Turn(
            **{key: value for key, value in values.items() if value is not None or key == "role"}
        )
    if not isinstance(given, Turn):
        raise TimbrelError(
            f"It must be a Turn or a dict, not {type(given).__name__}. "
            "For several texts, use say_many."
        )
    if given.role not in ("user", "assistant"):
        raise TimbrelError(f"The role must be user or assistant, not {given.role!r}.")
    if not isinstance(given.text, str):
        raise TimbrelError(f"The text must be a string, not {type(given.text).__name__}.")
    return given
