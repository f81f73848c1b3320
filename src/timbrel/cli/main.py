"""The `timbrel` command."""

import os
import sys

from cyclopts import App, Parameter

from timbrel.cli.check import check
from timbrel.cli.eval import evaluate
from timbrel.cli.info import info
from timbrel.cli.merge import merge
from timbrel.cli.prepare import prepare
from timbrel.cli.say import say
from timbrel.cli.serve import serve
from timbrel.cli.train import train
from timbrel.cli.tune import tune
from timbrel.errors import TimbrelError

app = App(
    name="timbrel",
    help="From a folder of recordings to a voice you own.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
app.command(say, sort_key=0)
app.command(prepare, sort_key=1)
app.command(train, sort_key=2)
app.command(evaluate, name="eval", sort_key=4)
app.command(check, sort_key=8)
app.command(tune, sort_key=3)
app.command(merge, sort_key=5)
app.command(serve, sort_key=6)
app.command(info, sort_key=9)


def main() -> None:
    # NumPy's BLAS would spin up a thread for every core as it loads, before --threads can bind it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app()
    except TimbrelError as error:
        sys.exit(f"Error: {error}")
