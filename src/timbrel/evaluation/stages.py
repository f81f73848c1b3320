"""The stages of an evaluation. Each holds one model, which is freed when it returns."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import mode

import torch

import timbrel
from timbrel.audio.reading import resample
from timbrel.audio.signal import normalise_loudness
from timbrel.codecs.base import Codec
from timbrel.codecs.catalogue import CodecSpec
from timbrel.data.decoding import decode_codes, load_fast_codec
from timbrel.errors import TimbrelError
from timbrel.evaluation.recogniser import Recogniser
from timbrel.evaluation.report import Comparison
from timbrel.evaluation.speaker_encoder import SpeakerEncoder, SpeakerProfile
from timbrel.evaluation.takes import Take, compare, score, transcribe
from timbrel.evaluation.trial import Trial

_CLIPS_TO_DETECT_LANGUAGE = 3


def speak(
    model: str | Path, trials: Sequence[Trial], seed: int, device: str | None, threads: int | None
) -> None:
    tts = timbrel.load(model, device=device, threads=threads)
    for trial in trials:
        try:
            trial.after = _say(tts, trial.sentences, trial.voice, trial.language, seed)
        except TimbrelError:
            if not trial.reads_real_texts:
                raise
            _speak_what_it_can(tts, trial, seed)


def speak_before(
    base: Path, trials: Sequence[Trial], seed: int, device: str | None, threads: int | None
) -> None:
    tts = timbrel.load(base, device=device, threads=threads)
    for trial in trials:
        try:
            trial.before = _say(tts, trial.sentences, None, trial.language, seed)
        except TimbrelError as error:
            trial.notes.append(f'There is no "before": the base cannot say this. {error}')


def _say(
    tts: "timbrel.Synthesiser", texts: list[str], voice: str | None, language: str, seed: int
) -> list[Take]:
    speeches = tts.say_many(texts, voice=voice, language=language, seed=seed)
    return list(map(Take.from_speech, texts, speeches))


def _speak_what_it_can(tts: "timbrel.Synthesiser", trial: Trial, seed: int) -> None:
    """A held-out text may have a sign that no training text had."""
    errors = []
    for text in trial.sentences:
        try:
            trial.after += _say(tts, [text], trial.voice, trial.language, seed)
        except TimbrelError as error:
            errors.append(error)
    if not trial.after:
        raise errors[0]
    trial.sentences = [take.text for take in trial.after]
    trial.notes += [f"A sentence was left out. {error}" for error in errors]


def pass_through_codec(
    trials: Sequence[Trial],
    spec: CodecSpec,
    codebooks: int,
    stored_with: str | None,
    device: torch.device,
) -> None:
    """Fill in the real takes and their round trips. `stored_with` names the dataset's codec."""

    @cache
    def codec(name: str) -> Codec:
        return load_fast_codec(name, device)

    for trial in trials:
        for clip in trial.clips:
            if clip.sound is None:
                assert stored_with and clip.codes is not None
                stored = codec(stored_with)
                samples, rate = decode_codes(stored, clip.codes), stored.spec.sample_rate
            else:
                samples, rate = clip.sound
            if clip.codes is not None and stored_with == spec.name:
                codes = clip.codes[:, :codebooks]  # Encoding again would lose as much again.
            else:
                ready = normalise_loudness(resample(samples, rate, spec.sample_rate))
                batch = torch.from_numpy(ready)[None].to(device)
                codes = codec(spec.name).encode(batch, codebooks)[0].cpu().numpy()
            returned = decode_codes(codec(spec.name), codes)
            trial.real.append(Take(clip.text, samples, rate, clip.id))
            trial.codec.append(Take(clip.text, returned, spec.sample_rate, clip.id))


def measure_similarity(trial: Trial, encoder: SpeakerEncoder) -> None:
    vectors = [encoder.embed(take.samples, take.rate) for take in trial.real]
    profile = SpeakerProfile(vectors)
    for number, (real, returned) in enumerate(zip(trial.real, trial.codec, strict=True)):
        real.similarity = profile.similarity_to_others(vectors[number], number)
        vector = encoder.embed(returned.samples, returned.rate)
        returned.similarity = profile.similarity_to_others(vector, number)
    for take in (*trial.after, *trial.before):
        take.similarity = (
            0.0 if take.is_silent else profile.similarity(encoder.embed(take.samples, take.rate))
        )


def listen(trial: Trial, recogniser: Recogniser) -> tuple[Comparison, str]:
    """The trial's scores, and the name of the normaliser behind them."""
    language = trial.language
    if language == "und":  # Decided once, as Whisper would translate a clip that it misjudged.
        clips = [take.for_recogniser() for take in trial.real[:_CLIPS_TO_DETECT_LANGUAGE]]
        language = mode(recogniser.detect_language(clips))
        trial.notes.append(f"The language is not named. The recogniser took it for {language}.")
    if recogniser.knows(language):
        # With no "before", the speaker shows how well the recogniser can do on these texts.
        real = {take.text: take for take in trial.real if take.text in trial.sentences}
        transcribe([*trial.after, *(trial.before or real.values())], recogniser, language)
    else:
        trial.notes.append(
            f"There are no error rates: {recogniser.name} does not know the language {language}."
        )
    normalise = recogniser.normaliser(language)
    comparison = compare(
        score(trial.after, normalise),
        score(trial.before, normalise) if trial.before else None,
        score(trial.real, normalise),
        score(trial.codec, normalise),
    )
    return comparison, f"Whisper's {'English' if language == 'en' else 'basic'} normaliser"
