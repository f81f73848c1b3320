"""Measure whether each control changes the audio the way it says.

python benchmarks/controls.py duration | traits | blends
python benchmarks/controls.py references FOLDER     # a subfolder of clips for each speaker
python benchmarks/controls.py emotions RECORDINGS --model VOICE --sentences FILE
python benchmarks/controls.py book FILE
"""

import argparse
from pathlib import Path

import jiwer
import judging
import numpy as np

import timbrel
from timbrel import Speech, Synthesiser
from timbrel.audio.reading import decode
from timbrel.audio.signal import normalise_loudness
from timbrel.data.clip import Clip
from timbrel.data.sources.layout import open_source
from timbrel.evaluation.error_rates import spoken_words
from timbrel.evaluation.sentences import built_in_sentences, read_sentences

SETTINGS = (-1, -0.5, 0, 0.5, 1)
WINDOW_SECONDS = 28


def recorded(path: Path) -> Speech:
    return Speech(*decode(path), "stop")


def shared_out(tts: Synthesiser, texts: list[str]) -> dict[str, list[str]]:
    return {voice: texts[at :: len(tts.voices)] for at, voice in enumerate(tts.voices)}


def duration(tts: Synthesiser, texts: list[str], _: Path) -> None:
    jobs = [(voice, text) for voice, own in shared_out(tts, texts).items() for text in own]
    natural = np.array([tts.say(text, voice=voice, seed=0).seconds for voice, text in jobs])
    for share in (0.75, 1.25):
        made = [
            tts.say(text, voice=voice, duration=seconds, seed=0)
            for (voice, text), seconds in zip(jobs, natural * share, strict=True)
        ]
        missed = np.abs([speech.seconds for speech in made] / (natural * share) - 1)
        rate = judging.error_rate(judging.errors([text for _, text in jobs], made))
        print(f"{share} of natural: off by {missed.mean():.1%}, at most {missed.max():.1%}; {rate}")


def traits(tts: Synthesiser, texts: list[str], _: Path) -> None:
    for trait in ("pace", "pitch"):
        for value in SETTINGS:
            found, lines = [], []
            for voice, own in shared_out(tts, texts).items():
                made = tts.say_many(own, voice=voice, traits={trait: value}, seed=0)
                speed, pitch = judging.words_per_second(own, made), judging.pitches(made).mean()
                lines.append(f"{voice} {speed:.2f} words/s, {pitch:.0f} Hz")
                found += judging.errors(own, made) if abs(value) == 1 else []
            print(f"{trait}={value}:", *lines, judging.error_rate(found) if found else "", sep="  ")


def blends(tts: Synthesiser, texts: list[str], _: Path) -> None:
    first, second = tts.voices[:2]
    texts, others = texts[::2], texts[1::2]
    ends = [judging.centroid(tts.say_many(others, voice=v, seed=0)) for v in (first, second)]
    for share in (0, 0.25, 0.5, 0.75, 1):
        made = tts.say_many(texts, voice={first: 1 - share, second: share}, seed=0)
        near, far = (judging.voice_vectors(made) @ np.stack(ends).T).mean(axis=0)
        early = [judging.part_of(speech, 0, speech.seconds / 2) for speech in made]
        late = [judging.part_of(speech, speech.seconds / 2, speech.seconds) for speech in made]
        halves = (judging.voice_vectors(early) * judging.voice_vectors(late)).sum(axis=1)
        pitch = judging.pitches(made)
        print(
            f"{second} {share}: like {first} {near:.2f}, like {second} {far:.2f}; "
            f"{pitch.mean():.0f} Hz ({pitch.min():.0f} to {pitch.max():.0f}); halves alike "
            f"{halves.mean():.2f} (least {halves.min():.2f});",
            judging.error_rate(judging.errors(texts, made)) if 0 < share < 1 else "",
        )


def references(tts: Synthesiser, texts: list[str], folder: Path) -> None:
    """The longest clip of each speaker is the reference, and the others stand for the speaker."""
    texts, found = texts[:20], []
    named = {v: judging.voice_vectors(tts.say_many(texts, voice=v, seed=0)) for v in tts.voices}
    for number, speaker in enumerate(sorted(path for path in folder.iterdir() if path.is_dir())):
        *others, clip = sorted(map(recorded, speaker.rglob("*.*")), key=lambda s: s.seconds)
        made, real = tts.say_many(texts, reference=clip, seed=0), judging.centroid(others)
        without = ", ".join(f"{v} {(vectors @ real).mean():.2f}" for v, vectors in named.items())
        print(f"{speaker.name}: {(judging.voice_vectors(made) @ real).mean():.2f}; {without}")
        found += judging.errors(texts[number % 5 :: 5], made[number % 5 :: 5])
    print(judging.error_rate(found))


def emotions(tts: Synthesiser, texts: list[str], recordings: Path) -> None:
    """Means over the speakers who acted all three. Models hear and speak levelled clips."""
    real: dict[tuple[str, str], list[Speech]] = {}
    for clip in open_source(recordings).entries():
        if isinstance(clip, Clip) and isinstance(clip.audio, Path):
            real.setdefault((clip.speaker, *clip.emotions), []).append(recorded(clip.audio))
    names = ("sad", "neutral", "angry")
    speakers = [v for v in tts.voices if all((v, name) in real for name in names)]

    def describe(groups: list[list[Speech]]) -> str:
        pitch = np.mean([np.nanmean(judging.pitches(group)) for group in groups])
        clips = [speech.samples for group in groups for speech in group]
        level = np.mean([10 * np.log10(np.square(clip).mean()) for clip in clips])
        bright = np.mean([np.square(np.diff(normalise_loudness(c))).mean() for c in clips])
        return (
            f"{pitch:.0f} Hz, {level:.1f} dBFS, {10 * np.log10(bright):.1f} dB of high frequencies"
        )

    for name in names:
        print(f"real {name}:", describe([real[speaker, name] for speaker in speakers]))
    for mix in (*names[:2], "angry:0.5", names[2]):
        made = [tts.say_many(texts, voice=v, emotion=mix, seed=0) for v in speakers]
        print(f"made {mix}:", describe(made))


def book(tts: Synthesiser, _: list[str], file: Path) -> None:
    speech = tts.say(file.read_text("utf-8-sig"), seed=0)
    windows: list[list] = []
    for cue in speech.cues:
        if not windows or cue.end - windows[-1][0].start > WINDOW_SECONDS:
            windows.append([])
        windows[-1].append(cue)
    parts = [judging.part_of(speech, cues[0].start, cues[-1].end) for cues in windows]
    texts = [" ".join(cue.text for cue in cues) for cues in windows]
    normalise, missing, found = judging.recogniser().normaliser("en"), [], []
    for cues, text, heard in zip(windows, texts, judging.transcribe(parts), strict=True):
        found.append(judging.count_errors(text, heard, normalise))
        words = [(cue, word) for cue in cues for word in spoken_words(cue.text, normalise)]
        (steps,) = jiwer.process_words(" ".join(w for _, w in words), normalise(heard)).alignments
        kept = [words[s.ref_start_idx : s.ref_end_idx] for s in steps if s.type != "delete"]
        missing += sorted({cue.text for cue in {*cues} - {c for run in kept for c, _ in run}})
    faulty = sum(cue.finish_reason != "stop" for cue in speech.cues)
    print(f"{sum(e.words for e in found)} words in {speech.seconds / 60:.0f} min:", end=" ")
    print(f"{judging.error_rate(found)}; {faulty} of {len(speech.cues)} pieces faulty")
    print("Pieces of which no word was heard:", missing)
    tenth = len(parts) // 10
    for name, span in (("first", slice(tenth)), ("last", slice(-tenth, None))):
        letters = sum(map(len, texts[span])) / sum(part.seconds for part in parts[span])
        speed, pitch = (
            judging.words_per_second(texts[span], parts[span]),
            judging.pitches(parts[span]),
        )
        print(
            f"{name} tenth: {speed:.2f} words/s, {letters:.1f} characters/s, {pitch.mean():.0f} Hz"
        )
    print(f"alike: {judging.centroid(parts[:tenth]) @ judging.centroid(parts[-tenth:]):.3f}")


def main() -> None:
    measures = {f.__name__: f for f in (duration, traits, blends, references, emotions, book)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("input", type=Path, nargs="?")
    parser.add_argument("--model")
    parser.add_argument("--sentences", type=Path)
    arguments = parser.parse_args()
    texts = read_sentences(arguments.sentences) if arguments.sentences else built_in_sentences()
    measures[arguments.measure](timbrel.load(arguments.model), list(texts), arguments.input)


if __name__ == "__main__":
    main()
