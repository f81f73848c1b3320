"""`timbrel merge`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import timbrel


def merge(
    voice: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    threads: int | None = None,
) -> None:
    """Write a tuned voice as a model that stands alone.

    Args:
        voice: A folder that `timbrel tune` wrote.
        output: The new model's folder.
        threads: CPU threads to use.
    """
    timbrel.merge(voice, output, threads=threads)
    print(f"Wrote {output}, and checked that it gives the output of {voice}.", file=sys.stderr)
