"""Measure a model's word error rate under Whisper, and whether it stops by itself.

    python benchmarks/intelligibility.py [--model M] [--seed 0] [--teacher]

Needs jiwer. `--teacher` scores Piper's voices through the codec instead, which is the ceiling of a
model distilled from them, and needs piper-tts.
"""

import argparse
import sys
from pathlib import Path

import jiwer
import numpy as np
import soxr
import torch
from transformers import WhisperTokenizer

import timbrel
from timbrel.audio.signal import Samples, normalise_loudness
from timbrel.codecs.catalogue import MIMI, load_codec
from timbrel.evaluation.recogniser import DEFAULT_RECOGNISER, SAMPLE_RATE, Recogniser
from timbrel.nn.state import State

HERE = Path(__file__).parent


def teacher_through_codec(voice: str, texts: list[str]) -> list[Samples]:
    sys.path.insert(0, str(HERE.parent / "recipes" / "starter"))
    from teach import Teacher

    teacher, codec = Teacher(voice, threads=0), load_codec(MIMI.name)
    clips = []
    for text in texts:
        audio = normalise_loudness(soxr.resample(*teacher.read(text), MIMI.sample_rate))
        codes = codec.encode(torch.from_numpy(audio)[None], MIMI.default_codebooks)
        clips.append(codec.decode(codec.dequantise(codes), State())[0].numpy())
    return clips


def report_errors(voice: str, texts: list[str], heard: list[str], verbose: bool) -> None:
    clean = WhisperTokenizer.from_pretrained(DEFAULT_RECOGNISER).normalize
    scores = [jiwer.process_words(clean(a), clean(b)) for a, b in zip(texts, heard, strict=True)]
    errors = np.array([s.substitutions + s.deletions + s.insertions for s in scores])
    words = np.array([len(s.references[0]) for s in scores])
    resampled = np.random.default_rng(0).integers(len(texts), size=(2000, len(texts)))
    low, high = np.percentile(errors[resampled].sum(1) / words[resampled].sum(1), [2.5, 97.5])
    rate = errors.sum() / words.sum()
    print(f"{voice}: {rate:.2%} of {words.sum()} words (95% interval {low:.1%} to {high:.1%})")
    for index in np.flatnonzero(errors) if verbose else ():
        print(f"  {texts[index]} -> {heard[index]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--sentences", type=Path, default=HERE / "sentences.txt")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--teacher", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="list the misheard sentences")
    arguments = parser.parse_args()
    texts = arguments.sentences.read_text("utf-8").splitlines()
    words = (HERE / "short_texts.txt").read_text("utf-8").splitlines()
    tts, recogniser = timbrel.load(arguments.model), Recogniser(batch_size=25)
    for voice in tts.voices:
        if arguments.teacher:
            clips = teacher_through_codec(voice, texts)
        else:
            speeches = tts.say_many(texts, voice=voice, seed=arguments.seed)
            clips = [speech.samples for speech in speeches]
            short = [s for seed in range(10) for s in tts.say_many(words, voice=voice, seed=seed)]
            for name, group in (("sentences", speeches), ("short texts", short)):
                stopped = sum(speech.finish_reason == "stop" for speech in group)
                longest = max(speech.seconds for speech in group)
                print(f"{voice}: {stopped} of {len(group)} {name} stopped, within {longest:.2f} s")
        clips = [soxr.resample(clip, tts.sample_rate, SAMPLE_RATE) for clip in clips]
        report_errors(voice, texts, recogniser.transcribe(clips, "en"), arguments.verbose)


if __name__ == "__main__":
    main()
