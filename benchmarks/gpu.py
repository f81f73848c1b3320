"""Everything that needs a GPU, in one command. The bars are for an H100. Nothing is downloaded.

    python benchmarks/gpu.py [PART ...]
    python benchmarks/gpu.py --device cpu --tiny     # a rehearsal, whose figures mean nothing

Each part has a process of its own, so one that fails loses no other. The exit status is 1 if a
part failed or missed a speaking bar. The bars of `lora` and `training` are printed, not judged.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MISSED = 3  # the exit status of a part that ran, but missed a bar
GRAPH_TESTS = "tests/family_tests/test_graphs.py"
PYTEST = ["-m", "pytest", "-q", "-m", "not download", "--continue-on-collection-errors"]
PARTS = {  # name -> what it shows, and Python's arguments
    "graphs": ("CUDA graphs equal eager execution", [*PYTEST, GRAPH_TESTS]),
    "lfm3": ("LFM3-Audio-2B speaks", ["benchmarks/gpu_speaking.py", "lfm3-2b"]),
    "csm": ("CSM-1B speaks", ["benchmarks/gpu_speaking.py", "csm-1b"]),
    "moss": ("MOSS-TTS 8B speaks", ["benchmarks/gpu_speaking.py", "moss-8b"]),
    "lora": (
        "CSM-1B LoRA. Bars: a ratio of 2 in speed, and of 2 in memory",
        ["benchmarks/lora.py", "--model", "csm-1b"],
    ),
    "training": (
        "Training the 700 M model. Bar: 35% of the hardware limit",
        ["benchmarks/utilisation.py"],
    ),
    "tests": ("the other tests that need no download", [*PYTEST, "--ignore", GRAPH_TESTS]),
}


def run_part(name: str, device: str, tiny: bool) -> int:
    title, arguments = PARTS[name]
    if "pytest" in arguments:
        options = ["--collect-only", "-qq"] if tiny else []
    else:
        options = ["--device", device, *(["--tiny"] if tiny else [])]
    print(f"\n== {name}: {title}", flush=True)
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, *arguments, *options]
    return subprocess.run(command, cwd=ROOT, env=environment).returncode


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="tiny models; tests are only collected")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)!r}. Choose from: {', '.join(PARTS)}")
    if options.device != "cpu":  # Without a GPU, the tests of graphs would skip, and so pass.
        check = "import torch; print(torch.cuda.get_device_name(), 'torch', torch.__version__)"
        if subprocess.run([sys.executable, "-c", check]).returncode:
            sys.exit("torch finds no GPU. To rehearse without one, add --device cpu --tiny.")
    lines, statuses = [], []
    for name in options.parts or PARTS:
        start = time.monotonic()
        statuses.append(status := run_part(name, options.device, options.tiny))
        missed = status == MISSED and "pytest" not in PARTS[name][1]
        outcome = "MISSED A BAR" if missed else f"FAILED ({status})" if status else "done"
        lines.append(f"{name:10}{outcome:14}{time.monotonic() - start:5.0f} s")
    print("", *lines, sep="\n")
    sys.exit(int(any(statuses)))


if __name__ == "__main__":
    main()
