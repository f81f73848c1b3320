"""Measure a model's word error rate under Whisper, and whether it stops by itself.

    python benchmarks/intelligibility.py [--model M] [--seed 0] [--teacher]

`--teacher` scores Piper's voices through the codec instead, which is the ceiling of a model
distilled from them, and needs piper-tts.
"""

import argparse
import sys
from pathlib import Path

import soxr
import torch

import timbrel
from timbrel.audio.signal import Samples, normalise_loudness
from timbrel.codecs.catalogue import MIMI, load_codec
from timbrel.data.decoding import decode_codes
from timbrel.evaluation.error_rates import Normaliser, count_errors, error_rates
from timbrel.evaluation.recogniser import SAMPLE_RATE, Recogniser

HERE = Path(__file__).parent


def teacher_through_codec(voice: str, texts: list[str]) -> list[Samples]:
    sys.path.insert(0, str(HERE.parent / "recipes" / "starter"))
    from teach import Teacher

    teacher, codec = Teacher(voice, threads=0), load_codec(MIMI.name)
    clips = []
    for text in texts:
        audio = normalise_loudness(soxr.resample(*teacher.read(text), MIMI.sample_rate))
        codes = codec.encode(torch.from_numpy(audio)[None], MIMI.default_codebooks)
        clips.append(decode_codes(codec, codes[0].numpy()))
    return clips


def report_errors(
    voice: str, texts: list[str], heard: list[str], normalise: Normaliser, verbose: bool
) -> None:
    errors = [count_errors(*pair, normalise) for pair in zip(texts, heard, strict=True)]
    rates = error_rates(errors)
    print(
        f"{voice}: {rates.word.text('.2%')} of {rates.words} words wrong, with the 95% interval; "
        f"{rates.deletion.value:.2%} left out"
    )
    for text, words, found in zip(texts, heard, errors, strict=True):
        if verbose and found.word_errors:
            print(f"  {text} -> {words}")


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
        heard = recogniser.transcribe(clips, "en")
        report_errors(voice, texts, heard, recogniser.normaliser("en"), arguments.verbose)


if __name__ == "__main__":
    main()
