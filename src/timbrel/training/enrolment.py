"""Making a base model ready for tuning: what it will offer, and which weights may change."""

import sys
from dataclasses import dataclass

import torch

from timbrel.codecs.catalogue import load_codec
from timbrel.models.adapter import add_lora
from timbrel.models.config import ModelConfig
from timbrel.models.families.own import OwnFamily
from timbrel.models.families.published import PublishedFamily
from timbrel.models.families.published_weights import load_network
from timbrel.models.family import Family
from timbrel.models.network import Network
from timbrel.models.prompt import PromptFormat
from timbrel.models.voice import Taught
from timbrel.models.weights import CONTROLS, build_model, carry_controls, read_weights
from timbrel.nn.devices import has_bfloat16
from timbrel.training.config import Machine
from timbrel.training.corpus import Corpus
from timbrel.training.new_model import extend_model
from timbrel.training.run import Pupil
from timbrel.training.tune_config import TuneRecipe

TRAINED_COPIES = 4  # of a weight: itself, its gradient and AdamW's two moments


@dataclass(frozen=True)
class Course:
    """What a base is to learn, and on what."""

    corpus: Corpus
    voices: list[str]
    aliases: dict[str, str]
    recipe: TuneRecipe
    machine: Machine
    device: torch.device


def enrol_published(base: PublishedFamily, course: Course) -> tuple[Pupil, Taught]:
    corpus, recipe, machine, device = course.corpus, course.recipe, course.machine, course.device
    if {*corpus.names("emotions")} - {"neutral"}:
        print("This model takes no emotions, so those of the data are left out.", file=sys.stderr)
    prompts = base.prompts()
    prompts.taught = base.describe(course.voices, course.aliases, corpus.names("languages"))
    # Frozen weights stay as they are stored, where the device is fast in bfloat16.
    as_stored = not recipe.full and machine.precision == "auto" and has_bfloat16(device)
    shared = recipe.full and machine.parallel == "fsdp"
    network = load_network(
        base,
        torch.device("cpu") if shared else device,
        None if as_stored else torch.float32,
        copies=TRAINED_COPIES if recipe.full and not shared else 1,
    )
    _adapt(network, base, recipe)
    return Pupil(network, prompts, starts_trained=True), prompts.taught


def enrol_own(base: OwnFamily, course: Course) -> tuple[Pupil, ModelConfig]:
    """The network gets room for the new controls."""
    old, tensors = base.config, read_weights(base.folder)
    new = extend_model(old, course.corpus, base.lexicon, course.voices, course.aliases)
    tensors[CONTROLS] = carry_controls(tensors[CONTROLS], old.prompt, new.prompt)
    network = build_model(tensors, new, load_codec(new.codec).codebooks, base.folder)
    _adapt(network, base, course.recipe)
    if not course.recipe.full:
        network.embedder.learn_only(
            {*new.prompt.alphabet.encode()} - {*old.prompt.alphabet.encode()}
        )
    return Pupil(network, PromptFormat(new, base.lexicon), starts_trained=True), new


def _adapt(network: Network, base: Family, recipe: TuneRecipe) -> None:
    if lora := recipe.lora(base.lora_scope):
        network.requires_grad_(False)
        device = next(network.parameters()).device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            torch.manual_seed(recipe.seed)
            add_lora(network, lora, base.paths)
