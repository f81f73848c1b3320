"""The config of a new model: an architecture, and what its corpus teaches it to read."""

from typing import Any

import numpy as np

from timbrel.errors import TimbrelError
from timbrel.models.config import Architecture, ModelConfig, PromptConfig
from timbrel.models.timing import fit_timing
from timbrel.models.tokens import Tokeniser
from timbrel.text.lexicon import Lexicon
from timbrel.training.corpus import Corpus

SURVEYED_CLIPS = 20_000
SHORTEST_PIECE_LIMIT, LONGEST_PIECE_LIMIT = 40, 400  # characters


def configure_model(
    architecture: Architecture, corpus: Corpus, lexicon: Lexicon | None
) -> ModelConfig:
    if corpus.codebooks < 2:
        raise TimbrelError("The data has only one codebook. Prepare it with at least two.")
    # An even sample of the clips, and one of every speaker.
    _, firsts = np.unique(corpus.speakers, return_index=True)
    sample = np.union1d(corpus.training[:: len(corpus.training) // SURVEYED_CLIPS + 1], firsts)
    examples = [corpus[number] for number in sample]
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
    prompt = PromptConfig(
        voices={name: stretches[name] for name in corpus.names("speakers")},
        languages=languages,
        emotions=corpus.names("emotions"),
        traits=corpus.names("traits"),
        alphabet="".join(
            sorted({letter for n in range(len(corpus.frames)) for letter in corpus[n].text})
        ),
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
