"""A server on a thread of the test's process, and ways to look at it."""

import io
import threading
import time
from contextlib import contextmanager

import av
import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from timbrel.engine.loaded import LoadedModel
from timbrel.models.folder import STARTER, read_lexicon
from timbrel.models.prompt import PromptFormat
from timbrel.server.app import create_app
from timbrel.server.limits import Limits
from timbrel.server.running import build_server, listen
from timbrel.synthesiser import Synthesiser

SPEECH = "/v1/audio/speech"
SHORT = "Not today."
LONG = "We walked along the river until the sun went down behind the hills. " * 55


@contextmanager
def running(models, api_key=None, **limits):
    """A client of a new server on a free loopback port. Its `address` is the server's."""
    limits = Limits(**limits)
    server = build_server(create_app(models, api_key, limits), limits)
    with listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                client.get("/health").raise_for_status()
                client.address = address
                yield client
        finally:
            server.should_exit = True
            thread.join(60)
        assert not thread.is_alive()


def variant(tts, reference_share, prefix=""):
    """The same weights, offering references or not, and with the voices renamed."""
    prompt = tts.config.prompt
    voices = {prefix + name: stretch for name, stretch in prompt.voices.items()}
    controls = {
        "reference_share": reference_share,
        "prompt": prompt.model_copy(update={"voices": voices}),
    }
    config = tts.config.model_copy(update=controls)
    prompts = PromptFormat(config, read_lexicon(STARTER, config))
    return Synthesiser([LoadedModel(config, prompts, lambda: tts.engine.backend)])


def pcm_of(tts, text, **options):
    samples = np.concatenate(list(tts.stream(text, **options)))
    return np.rint(samples * 32767).astype("<i2").tobytes()


def decoded(data):
    """Samples and their rate, as FFmpeg finds them with no hint of the format."""
    with av.open(io.BytesIO(data)) as media:
        frames, floats = list(media.decode(audio=0)), av.AudioResampler("flt")
        parts = [part.to_ndarray()[0] for frame in frames for part in floats.resample(frame)]
        return np.concatenate(parts), frames[0].rate


def metric(client, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == f"timbrel_{name}" and labels.items() <= sample.labels.items()
    )


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_idle(client):
    return metric(client, "open_requests") == metric(client, "streams") == 0
