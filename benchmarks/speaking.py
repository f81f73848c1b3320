"""Time the starter beside pocket-tts and Piper, in turns, in one run.

    python benchmarks/speaking.py [--threads 2] [--runs 7]

Needs pocket-tts and piper-tts. pocket-tts gets random weights, which run as fast as real ones, and
is stopped after as much audio as Timbrel made. Its first chunk counts as audible.
"""

import argparse
import io
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sentencepiece
import soundfile
import torch
import yaml

import timbrel

HERE = Path(__file__).parent
SENTENCES = (HERE / "sentences.txt").read_text("utf-8").splitlines()
TEXTS = {
    "word": "Hello.",
    "sentence": "The ferry left the harbor at dawn, and nobody on board said a word.",
}
AUDIBLE = 0.01  # peak, or -40 dBFS
Stream = Callable[[str, float], Iterable[np.ndarray]]  # (text, seconds wanted) -> chunks


def pocket_tts_stream(name: str, scratch: Path) -> Stream:
    from pocket_tts import TTSModel  # importing it sets torch to one thread, as its authors intend

    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SENTENCES, *TEXTS.values()]),
        model_writer=pieces,
        model_type="bpe",
        vocab_size=4000,
        byte_fallback=True,
        user_defined_symbols=[f"<unused{number}>" for number in range(1500)],
        minloglevel=2,
    )
    (scratch / "tokenizer.model").write_bytes(pieces.getvalue())
    config = yaml.safe_load((files("pocket_tts") / "config" / f"{name}.yaml").read_text("utf-8"))
    config = {key: value for key, value in config.items() if not key.startswith("weights_path")}
    config["flow_lm"]["lookup_table"]["tokenizer_path"] = str(scratch / "tokenizer.model")
    (scratch / "config.yaml").write_text(yaml.safe_dump(config))
    model = TTSModel.load_model(config=scratch / "config.yaml", eos_threshold=1e9)
    voice = model.get_state_for_audio_prompt(torch.randn(1, 3 * 24_000) * 0.1)

    def stream(text: str, seconds: float) -> Iterator[np.ndarray]:
        stop, made = threading.Event(), 0
        for chunk in model.generate_audio_stream(voice, text, stop=stop):
            made += len(chunk)
            if made >= seconds * 24_000:
                stop.set()
            yield np.ones(len(chunk))

    return stream


def piper_stream(threads: int) -> Stream:
    sys.path.insert(0, str(HERE.parent / "recipes" / "starter"))
    from teach import load_voice

    piper = load_voice("linda", threads)
    return lambda text, _: (part.audio_float_array for part in piper.synthesize(text))


def measure(chunks: Callable[[], Iterable[np.ndarray]], rate: int) -> tuple[float, float]:
    """Seconds of audio per second, and milliseconds to the first audible chunk."""
    time.sleep(0.1)  # lets the threads of the last contestant go idle
    start, first, samples = time.perf_counter(), None, 0
    for chunk in chunks():
        if first is None and np.abs(chunk).max() > AUDIBLE:
            first = time.perf_counter() - start
        samples += len(chunk)
    assert first is not None
    return samples / rate / (time.perf_counter() - start), 1000 * first


def compare(title: str, contestants: dict[str, tuple[Callable, int]], runs: int) -> None:
    results = [{n: measure(*c) for n, c in contestants.items()} for _ in range(runs + 1)][1:]
    medians = {name: np.median([run[name] for run in results], axis=0) for name in contestants}
    print(title)
    for name, (speed, first) in medians.items():
        ratio = medians["timbrel"][0] / speed
        print(f"  {name:22}{speed:6.1f}x real time, first audio {first:6.1f} ms, ratio {ratio:.2f}")


def time_command(arguments: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "timbrel", *arguments], check=True, capture_output=True
        )
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    tts = timbrel.load(arguments.model, device="cpu", threads=arguments.threads)
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        piper = piper_stream(arguments.threads)
        peers = {
            name: (pocket_tts_stream(name, scratch), 24_000)
            for name in ("english_18m_2026-10", "english_7m_2026-10")
        }
        peers["piper"] = piper, 22_050
        for title, text in TEXTS.items():
            seconds = tts.say(text, seed=0).seconds
            contestants = {"timbrel": (partial(tts.stream, text, seed=0), tts.sample_rate)}
            contestants |= {n: (partial(s, text, seconds), rate) for n, (s, rate) in peers.items()}
            compare(f"One {title}, streamed", contestants, arguments.runs)
        many = SENTENCES[:64]
        contestants = {
            "timbrel": (lambda: (s.samples for s in tts.say_many(many)), tts.sample_rate),
            "piper": (lambda: (chunk for text in many for chunk in piper(text, 0)), 22_050),
        }
        compare("64 sentences, say_many", contestants, runs=2)

        output = scratch / "out.wav"
        say = [
            "say",
            "-o",
            str(output),
            "--threads",
            str(arguments.threads),
            "--model",
            arguments.model or "starter",
        ]
        print(f'timbrel say "Hello.": {time_command([*say, "Hello."], arguments.runs):.2f} s')
        taken = time_command([*say, " ".join(SENTENCES)], 1)
        print(
            f"timbrel say, 200 sentences: {soundfile.info(output).duration / taken:.1f}x real time"
        )
        print(f"timbrel --help: {time_command(['--help'], arguments.runs):.2f} s")


if __name__ == "__main__":
    main()
