"""What Timbrel computes for the inputs that the reference code was given."""

import numpy as np
import torch

from timbrel.engine.engine import Job
from timbrel.models.config import Sampling
from timbrel.models.delivery import Delivery, Reference
from timbrel.models.prompting import Window
from timbrel.training.packing import pack

TEXTS = ["Hello there, World.", "No 2 ways!", "Grüße, 你好。"]
GREEDY = Sampling(temperature=0, top_k=0, repetition_penalty=1.5, repetition_window=1000)
MOST_FRAMES = 24


def made_up_codes(frames, codebooks):
    return np.random.RandomState(frames).randint(1024, size=(frames, codebooks))


def asked(tts, **controls):
    voices = dict.fromkeys(tts.voices[:1], 1.0)
    return Delivery(voices, **{"language": "en", "language_is_named": False} | controls)


def cases(tts):
    """Name -> text, delivery, and the frames asked for."""
    count, controls = tts.config.codebooks, tts.offer.controls
    found = {f"plain{at}": (text, asked(tts), None) for at, text in enumerate(TEXTS)}
    if "reference" in controls:
        long, short = (Reference(made_up_codes(frames, count), "He said.") for frames in (7, 2))
        found["cloned"] = TEXTS[0], asked(tts, reference=long), None
        for name, clip in (("continued", long), ("continued_early", short)):
            found[name] = TEXTS[0], asked(tts, reference=clip, lead_in=clip), None
    if "duration" in controls:
        fields = {name: name.upper() for name in controls[-4:]}
        delivery = asked(tts, language="fr", language_is_named=True, directions=fields)
        found["directed"] = TEXTS[1], delivery, 30
    return found


def job_for(tts, text, delivery, frames, sampling=GREEDY, most=MOST_FRAMES):
    rows = tts.models[0].prompts.request(text, delivery, frames or 1, timed=bool(frames))
    return Job(rows, sampling, (0,), 1, most)


def generate(engine, jobs, **options):
    """Each job's codes, samples and finish reason."""
    chunks = list(engine.generate(jobs, **options))
    return [
        (
            np.concatenate([chunk.codes for chunk in own]),
            np.concatenate([chunk.samples for chunk in own]),
            own[-1].finish_reason,
        )
        for own in ([c for c in chunks if c.job == at] for at in range(len(jobs)))
    ]


def clips(tts):
    return [(TEXTS[at], made_up_codes(n, tts.config.codebooks)) for at, n in enumerate((14, 9))]


@torch.no_grad()
def teach(tts, network=None):
    """The logits of the scored codes and the mean loss, for two clips packed into one line."""
    network, prompts = network or tts.engine.backend.step.model, tts.models[0].prompts
    lessons = [
        prompts.lesson("", text, asked(tts), codes, Window(0, 0, len(codes)))
        for text, codes in clips(tts)
    ]
    ((batch, _),) = pack(lessons, 4096, np.random.default_rng(0))
    order = batch.scored.argsort()
    batch = batch._replace(scored=batch.scored[order], frames=batch.frames[order])
    logits = network.head.forced_logits(network.read(batch)[batch.scored], batch.frames)
    return logits[batch.frames[:, 1:] >= 0], network(batch)["loss"] / len(batch.frames)
