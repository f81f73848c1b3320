"""Time Timbrel beside its peers on the CPU, and print each ratio.

    pip install -e ".[all]" -r benchmarks/requirements.txt
    python benchmarks/run.py [PART ...] [--threads 2] [--book FILE] [--hours 10]

Each part is a script in this folder, with more options of its own. gpu.py does the same for a GPU.
"""

import argparse
import subprocess
import sys
from pathlib import Path

PARTS = ("speaking", "features", "serving", "published", "lora", "utilisation", "prepare", "jobs")
PART_OF_OPTION = {"book": "speaking", "hours": "prepare"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--book", type=Path, help="a long text; by default 200 sentences")
    parser.add_argument("--hours", type=float, help="of recordings to prepare")
    arguments = parser.parse_args()
    if unknown := [part for part in arguments.parts if part not in PARTS]:
        parser.error(f"no part is named {unknown[0]}; choose from {', '.join(PARTS)}")
    failed = []
    for part in arguments.parts or PARTS:
        print(f"\n== {part}", flush=True)
        options = [f"--threads={arguments.threads}"] + [
            f"--{name}={value}"
            for name, value in vars(arguments).items()
            if PART_OF_OPTION.get(name) == part and value is not None
        ]
        # A process each, since the peers change the thread settings of the one that imports them.
        if subprocess.call([sys.executable, Path(__file__).with_name(f"{part}.py"), *options]):
            failed.append(part)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
