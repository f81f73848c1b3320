"""`evaluate`: how clearly a model speaks, and how like the real speaker."""

import os
import sys
from pathlib import Path

import timbrel
from timbrel.data.options import choose_codec
from timbrel.errors import TimbrelError
from timbrel.evaluation import stages
from timbrel.evaluation.curves import read_curves
from timbrel.evaluation.page import check_folder, write_report
from timbrel.evaluation.recogniser import DEFAULT_RECOGNISER, Recogniser
from timbrel.evaluation.recordings import Recordings
from timbrel.evaluation.report import Report, VoiceReport
from timbrel.evaluation.sentences import Sentences, built_in_sentences, read_sentences
from timbrel.evaluation.speaker_encoder import load_speaker_encoder
from timbrel.evaluation.trial import match_speakers, plan_trials
from timbrel.evaluation.verdict import judge
from timbrel.extras import require
from timbrel.memory import release_memory
from timbrel.models.families.catalogue import read_family
from timbrel.models.folder import find_model
from timbrel.nn.devices import choose_device
from timbrel.text.languages import canonical_language
from timbrel.threads import use_threads

_FEW_SENTENCES = 10
_BATCH_CLIPS = {"cpu": 8, "cuda": 16}  # On a CPU, more take memory and save little time.


def evaluate(
    model: str | Path,
    recordings: str | Path,
    output: str | Path,
    *,
    voice: str | None = None,
    language: str | None = None,
    sentences: Sentences | None = None,
    seed: int = 0,
    recogniser: str | None = None,
    speaker_encoder: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    dataset: str | Path | None = None,
) -> Report:
    """Score a model or a tuned voice against `recordings`, and write the report to `output`.

    `dataset` is what `prepare` made of `recordings`. It then gives the texts and speakers, and
    the recordings give only the sound. The other keywords mirror the options of `timbrel eval`,
    which docs/evaluation.md describes.
    """
    use_threads(threads)
    require("jiwer", "data", "Evaluating")
    place, output = choose_device(device), Path(output).expanduser()
    check_folder(output)
    given = None if sentences is None else read_sentences(sentences)

    facts = timbrel.info(model)
    if facts["kind"] == "dataset":
        raise TimbrelError(f"{model} is a dataset. Name a model, and give this to --recordings.")
    folder = find_model(model)
    (family := read_family(folder)).check_says_words()
    tuned, base = family.voice, family.base if family.voice else None
    spec, codebooks, _ = choose_codec(base or folder, None)
    real = Recordings(recordings, dataset, tuned.held_out if tuned else (), built_in_sentences())
    pairs, notes = match_speakers(facts["voices"], tuned, voice, real)
    languages = [tuned.language, *facts["languages"]] if tuned else facts["languages"] or ["en"]
    languages = [canonical_language(language)] if language else languages
    trials = plan_trials(pairs, real, languages, given, tuned is not None)
    encoder = load_speaker_encoder(speaker_encoder, device)

    _begin("speaking")
    stages.speak(model, trials, seed, device, threads)
    if base:
        _begin("speaking with the base model")
        stages.speak_before(base, trials, seed, device, threads)
    _begin("comparing with the recordings")
    stages.pass_through_codec(trials, spec, codebooks, real.codec, place)
    for trial in trials:
        stages.measure_similarity(trial, encoder)

    _begin("transcribing")
    listener = Recogniser(recogniser or DEFAULT_RECOGNISER, device, _BATCH_CLIPS[place.type])
    curves, best_step = read_curves(folder), tuned.best_step if tuned else None
    validation = curves.get("loss", {}).get("validation", [])
    voices = []
    for trial in trials:
        comparison, normaliser = stages.listen(trial, listener)
        if len(trial.sentences) < _FEW_SENTENCES:
            trial.notes.append("With so few sentences, the intervals understate the doubt.")
        voices.append(
            VoiceReport(
                **dict(comparison),
                voice=trial.voice or "default",
                speaker=trial.speaker,
                language=trial.language,
                normaliser=normaliser,
                sentences=trial.sentence_source,
                notes=trial.notes,
                verdict=judge(comparison, validation, best_step, real.minutes(trial.speaker)),
            )
        )
    report = Report(
        model=os.fspath(model),
        base=tuned.base.source if tuned else None,
        recordings=real.name,
        recogniser=listener.name,
        speaker_encoder=encoder.name,
        codec=spec.name,
        codebooks=codebooks,
        seed=seed,
        notes=notes,
        voices=voices,
        best_step=best_step,
        curves=curves,
    )
    write_report(output, report, trials)
    return report


def _begin(stage: str) -> None:
    release_memory()
    print(f"Evaluating: {stage}.", file=sys.stderr)
