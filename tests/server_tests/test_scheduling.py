"""The scheduler, driven by hand with listeners whose needs the test sets."""

import threading
import time
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import timbrel
from timbrel.engine.batch import Batch
from timbrel.engine.scheduler import Scheduler

pytestmark = pytest.mark.download
TEXT = "The weather is very nice here today."


@dataclass(eq=False)
class Ear:
    order: list = field(default_factory=list)
    dry_at: float | None = None
    late: bool = False
    held: bool = False
    speed: float = 1
    chunks: list = field(default_factory=list)

    def hear(self, chunk):
        self.chunks.append(chunk)
        self.order.append(self)

    def fail(self, error):
        raise error

    @property
    def done(self):
        return bool(self.chunks and self.chunks[-1].finish_reason)


def job_for(tts, text=TEXT, **options):
    return tts.plan(text, seed=0, **options).pieces[0].job()


def audio(chunks):
    return np.concatenate([chunk.samples for chunk in chunks]).tobytes()


def test_pausing_resuming_and_growing_change_no_bit(starter, monkeypatch):
    paused, pause = [], Batch.pause
    monkeypatch.setattr(
        Batch, "pause", lambda *args: (paused.append(args[1].listener), pause(*args))
    )
    small, other = job_for(starter), job_for(starter, "No.", top_k=0, voice=starter.voices[-1])
    large = replace(job_for(starter, "Not now."), max_frames=300)
    scheduler, batch = Scheduler(1, threads=0), starter.engine.batch(room=2, rows=1)
    ears = [Ear(), Ear(), Ear()]
    scheduler.submit(batch, small, ears[0])
    scheduler.work(lambda: len(ears[0].chunks) == 2)
    ears[0].dry_at = time.monotonic() + 1000
    scheduler.submit(batch, large, ears[1])
    scheduler.submit(batch, other, ears[2])
    scheduler.work(lambda: all(ear.done for ear in ears))
    assert (paused, len(scheduler)) == ([ears[0]], 0)
    for ear, job in zip(ears, (small, large, other), strict=True):
        assert audio(ear.chunks) == audio(starter.engine.generate([job]))


def test_the_closest_to_running_dry_goes_first_and_a_newcomer_waits_for_it(starter):
    now, order = time.monotonic(), []
    ahead, new, near = Ear(order, now + 1000), Ear(order), Ear(order, now - 1000)
    scheduler, batch = Scheduler(1, threads=0), starter.engine.batch(4, 1)
    for ear in (ahead, new, near):
        scheduler.submit(batch, job_for(starter, "Not now."), ear)
    scheduler.work(lambda: ahead.done)
    assert order == sorted(order, key=[near, new, ahead].index)
    assert near.done and new.done


def test_a_model_that_is_always_late_still_takes_newcomers(starter):
    scheduler, batch = Scheduler(1, threads=0), starter.engine.batch(4, 1)
    behind, new = Ear(dry_at=time.monotonic() - 1000, late=True), Ear()
    scheduler.submit(batch, job_for(starter), behind)
    scheduler.submit(batch, job_for(starter, "No."), new)
    scheduler.work(lambda: bool(new.chunks))
    assert not behind.done
    scheduler.close()


def test_a_held_listener_costs_nothing_and_a_cancelled_one_frees_its_slot(starter):
    scheduler, batch, slow, quick = Scheduler(1, 0), starter.engine.batch(1, 1), Ear(), Ear()
    scheduler.submit(batch, job_for(starter), slow)
    scheduler.work(lambda: bool(slow.chunks))
    slow.held = True
    scheduler.submit(batch, job_for(starter, "No."), quick)
    scheduler.work(lambda: False, patience=0)
    assert (quick.done, len(slow.chunks)) == (True, 1)
    slow.held = False
    scheduler.work(lambda: len(slow.chunks) == 2)
    scheduler.cancel(slow)
    assert (batch.running, len(scheduler)) == ([], 0)


def test_threads_bound_the_programs_at_once_and_change_no_bit(monkeypatch):
    results = []
    for threads in (1, 3):
        tts, inside, most = timbrel.load(device="cpu", threads=threads), set(), []

        def counted(*args, run=tts.engine.backend.run, inside=inside, most=most):
            inside.add(threading.get_ident())
            most.append(len(inside))
            outputs = run(*args)
            inside.remove(threading.get_ident())
            return outputs

        monkeypatch.setattr(tts.engine.backend, "run", counted)
        speeches = [tts.say("No.", seed=0), *tts.say_many([TEXT, "No.", "Yes.", "Why?"], seed=0)]
        results.append([speech.samples.tobytes() for speech in speeches])
        assert min(threads, 2) <= max(most) <= threads
    assert results[0] == results[1]


@pytest.mark.parametrize("broken", ["prefill", "step", "decode"])
def test_a_failure_on_any_lane_reaches_the_caller(starter, monkeypatch, broken):
    run = starter.engine.backend.run
    monkeypatch.setattr(
        starter.engine.backend,
        "run",
        lambda name, inputs: 1 / 0 if name == broken else run(name, inputs),
    )
    with pytest.raises(ZeroDivisionError):
        starter.say_many(["No.", "Yes."])
