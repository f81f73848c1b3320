"""`train`: a new model from prepared datasets."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from timbrel.codecs.catalogue import load_codec
from timbrel.engine.torch_backend import TorchBackend
from timbrel.errors import check_threads
from timbrel.locking import claim
from timbrel.models.prompt import PromptFormat
from timbrel.models.speech_model import SpeechModel
from timbrel.models.weights import load_model
from timbrel.nn.ranks import Ranks, join_ranks
from timbrel.synthesiser import Synthesiser
from timbrel.text.lexicon import Lexicon
from timbrel.training.checkpoints import RunFolder, RunIdentity
from timbrel.training.config import Machine, Recipe, read_training_config
from timbrel.training.corpus import Corpus
from timbrel.training.learner import Learner
from timbrel.training.loop import Loop
from timbrel.training.new_model import configure_model
from timbrel.training.report import Report
from timbrel.training.sampler import Sampler
from timbrel.training.validation import check_text_is_wired

FEWEST_DEFAULT_STEPS = 200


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
    check_threads(threads)
    recipe, machine = read_training_config(Path(config) if config else None, settings)
    folders = [datasets] if isinstance(datasets, str | Path) else datasets
    corpus = Corpus([Path(folder) for folder in folders], recipe.validation_share)
    if threads:
        torch.set_num_threads(threads)
    with join_ranks(device) as ranks, _training_mode(ranks.device), ExitStack() as stack:
        folder = RunFolder(Path(output), ranks)
        lexicon = Lexicon.from_dictionary(recipe.lexicon) if recipe.lexicon else None
        # Only the lexicon's name counts, so that a run can be resumed from another directory.
        named = recipe.model_copy(update={"lexicon": recipe.lexicon and Path(recipe.lexicon.name)})
        identity = RunIdentity(recipe=named, datasets=[d.info.digest for d in corpus.datasets])
        with ranks.together():
            folder.check_is_ours(identity)
        folder.begin(identity)
        with ranks.together():
            if ranks.leads:
                busy = f"Another process is training into {folder.folder}. Wait for it, or stop it."
                stack.enter_context(claim(folder.folder / ".lock", busy))
        _run(corpus, lexicon, recipe, machine, folder, ranks)
    return folder.folder


def _run(
    corpus: Corpus,
    lexicon: Lexicon | None,
    recipe: Recipe,
    machine: Machine,
    folder: RunFolder,
    ranks: Ranks,
) -> None:
    frames = int(corpus.frames[corpus.training].sum())
    steps = recipe.steps or max(
        FEWEST_DEFAULT_STEPS, math.ceil(recipe.epochs * frames / recipe.batch_frames)
    )
    progress = folder.last_progress()
    with Report(folder.folder, progress.step, steps, ranks.leads) as report:
        if progress.step >= steps:
            report.say(f"{folder.folder} is already finished, at step {progress.step}.")
            return
        config = configure_model(recipe.model, corpus, lexicon)
        codec = load_codec(config.codec)
        torch.manual_seed(recipe.seed)
        model = SpeechModel(config, codec.codebooks).to(ranks.device)
        prompts = PromptFormat(config, lexicon)
        sampler = Sampler(corpus, prompts, recipe)
        check_text_is_wired(model, sampler.lessons(sampler.epoch(0)[0]))
        shortest = sampler.training[[(sampler.training[:, 3] - sampler.training[:, 1]).argmin()]]
        learner = Learner(model, machine, ranks, steps, filler=sampler.lessons(shortest)[0])
        folder.describe_model(config, lexicon)
        parameters = sum(parameter.numel() for parameter in model.parameters())
        report.say(
            f"Training {parameters / 1e6:.1f} M parameters for {steps} steps on "
            f"{len(corpus.training)} clips, with {len(corpus.validation)} held out."
            + f" Resuming from step {progress.step}."
            * (progress.step > 0)
        )
        example = corpus[(corpus.validation if len(corpus.validation) else corpus.training)[0]]

        def record_sample(step: int) -> None:
            """Through the engine, so that it shows any mismatch between training and synthesis."""
            if report.takes_audio:
                backend = TorchBackend(load_model(folder.folder, config, codec.codebooks), codec)
                speech = Synthesiser(config, prompts, backend).say(
                    example.text[: config.prompt.piece_characters],
                    voice=example.speaker,
                    language=example.language,
                    seed=0,
                )
                report.audio(step, speech.samples, speech.sample_rate)

        progress = Loop(
            learner, sampler, folder, report, recipe, machine, steps, progress, record_sample
        ).run()
        report.say(f"Done. {folder.folder} speaks with the weights of step {progress.best_step}.")


@contextmanager
def _training_mode(device: torch.device) -> Iterator[None]:
    """Set torch's process-wide switches for a run, and put them back after it."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    switches: Any = torch.utils.deterministic
    fills = switches.fill_uninitialized_memory
    if device.type == "cpu":
        torch.use_deterministic_algorithms(True)  # a resumed run must repeat bit for bit
        switches.fill_uninitialized_memory = False
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        torch.use_deterministic_algorithms(deterministic)
        switches.fill_uninitialized_memory = fills
