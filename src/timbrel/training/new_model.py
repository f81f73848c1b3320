"""The config of a new or tuned model: an architecture, and what its corpus teaches it to read."""

from collections import Counter
from typing import Any

import numpy as np

from timbrel.data.dataset import Example
from timbrel.errors import TimbrelError
from timbrel.models.config import Architecture, ModelConfig, PromptConfig
from timbrel.models.prompt import PACE
from timbrel.models.timing import fit_timing
from timbrel.models.tokens import Tokeniser
from timbrel.text.lexicon import Lexicon
from timbrel.training.corpus import Corpus
from timbrel.training.levels import fit_levels

SURVEYED_CLIPS = 20_000
SHORTEST_PIECE_LIMIT, LONGEST_PIECE_LIMIT = 40, 400  # characters
USUAL_TRAIT_RANGE = (-2.0, 2.0)


def configure_model(
    architecture: Architecture, corpus: Corpus, lexicon: Lexicon | None
) -> ModelConfig:
    if corpus.codebooks < 2:
        raise TimbrelError("The data has only one codebook. Prepare it with at least two.")
    examples = _sample(corpus)
    languages = corpus.names("languages")
    phonemes, lexicon_language = (lexicon.phonemes, languages[0]) if lexicon else ([], None)
    tokeniser = Tokeniser(phonemes, lexicon, lexicon_language)
    token_frames, stretches = fit_timing(
        [tokeniser.encode(example.text, example.language) for example in examples],
        [len(example.codes) for example in examples],
        [example.speaker for example in examples],
        tokeniser.size,
    )
    usual_limit = np.percentile([len(example.text) for example in examples], 90, method="higher")
    letters, trait_ranges = _survey(corpus)
    prompt = PromptConfig(
        voices={name: stretches[name] for name in corpus.own_voices},
        languages=languages,
        emotions=corpus.names("emotions"),
        traits=list(trait_ranges),
        trait_ranges=trait_ranges,
        alphabet="".join(sorted(letters)),
        **fit_levels(corpus, corpus.own_voices, as_recorded=False),
        phonemes=phonemes,
        lexicon_language=lexicon_language,
        token_frames=token_frames,
        piece_characters=int(np.clip(usual_limit, SHORTEST_PIECE_LIMIT, LONGEST_PIECE_LIMIT)),
    )
    drawn = min(architecture.head.drawn_codebooks, corpus.codebooks)
    parts: dict[str, Any] = dict(architecture) | {
        "head": architecture.head.model_copy(update={"drawn_codebooks": drawn})
    }
    return ModelConfig(
        **parts,
        format="timbrel-model/1",
        codec=corpus.codec,
        codec_revision=corpus.codec_revision,
        codebooks=corpus.codebooks,
        prompt=prompt,
    )


def extend_model(
    base: ModelConfig,
    corpus: Corpus,
    lexicon: Lexicon | None,
    voices: list[str],
    aliases: dict[str, str],
) -> ModelConfig:
    """`base` with the corpus's `voices` and languages as its defaults, and its other controls."""
    old = base.prompt
    tokeniser = Tokeniser(old.phonemes, lexicon, old.lexicon_language)
    taken: Counter[str] = Counter()
    usual: dict[str, float] = dict.fromkeys(voices, 0.0)
    for example in _sample(corpus):
        taken[example.speaker] += len(example.codes)
        ids = tokeniser.encode(example.text, example.language)
        usual[example.speaker] += sum(old.token_frames[id_] for id_ in ids)
    letters, trait_ranges = _survey(corpus)
    # A model is markedly less clear above the pace that it learnt to read at.
    quickest = next(iter(old.voices.values()))
    stretches = {name: round(max(quickest, taken[name] / usual[name]), 4) for name in voices}
    levels = fit_levels(corpus, voices, as_recorded=True)
    grown = {
        **{kind: getattr(old, kind) | own for kind, own in levels.items()},
        "voices": stretches | old.voices,
        "aliases": aliases,
        "languages": list(dict.fromkeys([*corpus.names("languages"), *old.languages])),
        "emotions": list(dict.fromkeys([*old.emotions, *corpus.names("emotions")])),
        "traits": list(dict.fromkeys([*old.traits, *trait_ranges])),
        "trait_ranges": old.trait_ranges | trait_ranges,
        "alphabet": "".join(sorted(letters | {*old.alphabet})),
    }
    return base.model_copy(update={"prompt": old.model_copy(update=grown)})


def _sample(corpus: Corpus) -> list[Example]:
    """An even sample of the clips, and one of every speaker."""
    _, firsts = np.unique(corpus.speakers, return_index=True)
    sample = np.union1d(corpus.training[:: len(corpus.training) // SURVEYED_CLIPS + 1], firsts)
    return [corpus[number] for number in sample]


def _survey(corpus: Corpus) -> tuple[set[str], dict[str, tuple[float, float]]]:
    """The corpus's characters, and how far each trait that needs a vector may be pushed.

    A measured pace needs none: the time axis of the text already holds it.
    """
    infos = [dataset.info for dataset in corpus.datasets]
    own_pace = any(PACE in {*info.traits} - {*info.measured_traits} for info in infos)
    seen = {name: (0.0, 0.0) for name in corpus.names("traits") if own_pace or name != PACE}
    letters: set[str] = set()
    for number in range(len(corpus.frames)):
        example = corpus[number]
        letters.update(example.text)
        for name, (low, high) in seen.items():
            value = example.traits.get(name, 0.0)
            seen[name] = min(low, value), max(high, value)
    lowest, highest = USUAL_TRAIT_RANGE
    return letters, {
        name: (round(min(lowest, 1.5 * low), 2), round(max(highest, 1.5 * high), 2))
        for name, (low, high) in seen.items()
    }
