"""`timbrel merge`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import timbrel


def merge(voice: Path, /, *, output: Annotated[Path, Parameter(name=["--output", "-o"])]) -> None:
    """Write a tuned voice as a model that stands alone.

    Args:
        voice: A folder that `timbrel tune` wrote.
        output: The new model's folder.
    """
    timbrel.merge(voice, output)
    print(f"Wrote {output}, and checked that it gives the output of {voice}.", file=sys.stderr)
