"""`timbrel info`."""

from json import dumps
from typing import Any

import timbrel


def info(thing: str | None = None, /, *, json: bool = False) -> None:
    """Describe a model or a prepared dataset.

    Args:
        thing: A model folder, hub name or dataset folder. By default, the bundled starter.
        json: Print JSON.
    """
    facts = timbrel.info(thing)
    if json:
        print(dumps(facts, indent=1))
        return
    for name, value in facts.items():
        print(f"{name:<16}{_readable(value)}")


def _readable(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name} {part}" for name, part in value.items()]
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return f"{round(value, 2):,}" if isinstance(value, int | float) else str(value)
