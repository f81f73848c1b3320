"""The speech engines that the starter is timed beside: pocket-tts and Piper.

pocket-tts gets random weights, which run as fast as real ones, and is stopped after as much audio
as Timbrel made. Its first chunk counts as audible.
"""

import io
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import numpy as np
import sentencepiece
import torch
import yaml
from huggingface_hub import hf_hub_download

PIPER_VOICE, PIPER_RATE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", 22_050
POCKET_MODELS, POCKET_RATE = ("english_7m_2026-10", "english_18m_2026-10"), 24_000
Stream = Callable[[str, float], Iterable[np.ndarray]]  # (text, seconds wanted) -> chunks


def pocket_tts_stream(name: str, texts: list[str], scratch: Path) -> Stream:
    """Its stand-in tokeniser is learnt from `texts`."""
    from pocket_tts import TTSModel  # importing it sets torch to one thread, as its authors intend

    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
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
    voice = model.get_state_for_audio_prompt(torch.randn(1, 3 * POCKET_RATE) * 0.1)

    def stream(text: str, seconds: float) -> Iterator[np.ndarray]:
        stop, made = threading.Event(), 0
        for chunk in model.generate_audio_stream(voice, text, stop=stop):
            made += len(chunk)
            if made >= seconds * POCKET_RATE:
                stop.set()
            yield np.ones(len(chunk))

    return stream


def piper_file() -> str:
    hf_hub_download("rhasspy/piper-voices", PIPER_VOICE + ".json")
    return hf_hub_download("rhasspy/piper-voices", PIPER_VOICE)


def piper_stream(threads: int) -> Stream:
    import onnxruntime  # after timbrel, which turns its telemetry off
    from piper import PiperVoice

    voice, options = PiperVoice.load(piper_file()), onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    voice.session = onnxruntime.InferenceSession(piper_file(), options)
    return lambda text, _: (part.audio_float_array for part in voice.synthesize(text))


def piper_command(text_file: Path, output: Path) -> list[str]:
    files = ["--input-file", str(text_file), "--output-file", str(output)]
    return [sys.executable, "-m", "piper", "--model", piper_file(), *files]


@contextmanager
def piper_served() -> Iterator[str]:
    """The address of a new Piper server, which takes `{"text": ...}` at /synthesize."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        host, port = spare.getsockname()
    options = ["--model", piper_file(), "--host", host, "--port", str(port)]
    command = [sys.executable, "-m", "piper.http_server", *options]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            next(line for line in server.stderr if "Running on" in line)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield f"http://{host}:{port}"
        finally:
            server.terminate()
