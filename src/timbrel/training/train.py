"""`train`: a new model from prepared datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from timbrel.codecs.catalogue import load_codec
from timbrel.engine.loaded import LoadedModel
from timbrel.engine.torch_backend import TorchBackend
from timbrel.models.prompt import PromptFormat
from timbrel.models.speech_model import SpeechModel
from timbrel.models.weights import load_model
from timbrel.nn.ranks import join_ranks
from timbrel.synthesiser import Synthesiser
from timbrel.text.lexicon import Lexicon
from timbrel.threads import use_threads
from timbrel.training.checkpoints import RunFolder
from timbrel.training.config import Recipe, read_training_config
from timbrel.training.corpus import Corpus, HoldOut
from timbrel.training.new_model import configure_model
from timbrel.training.ownership import RunIdentity
from timbrel.training.report import Report
from timbrel.training.run import Pupil, run


def train(
    datasets: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    config: str | Path | None = None,
    device: str | None = None,
    threads: int | None = None,
    **settings: Any,
) -> Path:
    """Train a model from nothing into the folder `output`, or resume the same run there.

    `config` is a TOML file. `settings` such as `size`, `steps` and `seed` override its keys.
    """
    use_threads(threads)
    recipe, machine = read_training_config(Path(config) if config else None, settings)
    folders = [datasets] if isinstance(datasets, str | Path) else datasets
    corpus = Corpus([Path(folder) for folder in folders], HoldOut(recipe.validation_share))
    with join_ranks(device) as ranks:
        folder = RunFolder(Path(output), ranks)
        lexicon = Lexicon.from_dictionary(recipe.lexicon) if recipe.lexicon else None
        # Only the lexicon's name counts, so that a run can be resumed from another directory.
        named = recipe.model_copy(update={"lexicon": recipe.lexicon and Path(recipe.lexicon.name)})
        identity = RunIdentity(recipe=named, datasets=[d.info.digest for d in corpus.datasets])
        with folder.claimed(identity):
            run(
                lambda: _enrol(corpus, lexicon, recipe, folder),
                corpus,
                recipe,
                machine,
                folder,
                ranks,
            )
    return folder.folder


def _enrol(corpus: Corpus, lexicon: Lexicon | None, recipe: Recipe, folder: RunFolder) -> Pupil:
    config = folder.stored_config() or configure_model(recipe.model, corpus, lexicon)
    codec = load_codec(config.codec)
    prompts = PromptFormat(config, lexicon)
    folder.describe_model(config, lexicon)
    example = corpus[(corpus.validation if len(corpus.validation) else corpus.training)[0]]

    def backend() -> TorchBackend:
        return TorchBackend(load_model(folder.folder, config, codec.codebooks), codec)

    def record_sample(step: int, report: Report) -> None:
        """Through the engine, so that it shows any mismatch between training and synthesis."""
        if report.takes_audio:
            text = example.text[: prompts.piece_characters].replace("[", " ")  # and so no marks
            tts = Synthesiser([LoadedModel(config, prompts, backend)])
            chunks = tts.stream(
                text, voice=corpus.voices[example.speaker], language=example.language, seed=0
            )
            report.audio(step, np.concatenate(list(chunks)), tts.sample_rate)

    torch.manual_seed(recipe.seed)
    return Pupil(SpeechModel(config, codec.codebooks), prompts, record_sample)
