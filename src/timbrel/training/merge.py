"""`merge`: a tuned voice as a model that stands alone."""

import shutil
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from timbrel.codecs.catalogue import load_codec
from timbrel.errors import TimbrelError
from timbrel.models.adapter import add_lora, read_adapter
from timbrel.models.config import CONFIG_FILE, ModelConfig
from timbrel.models.delivery import Delivery
from timbrel.models.families.catalogue import read_family
from timbrel.models.families.published import PublishedFamily
from timbrel.models.families.published_weights import load_network, write_merged
from timbrel.models.family import Family
from timbrel.models.folder import TAUGHT_FILE, find_model, read_config, read_lexicon
from timbrel.models.network import Network
from timbrel.models.prompt import PromptFormat
from timbrel.models.prompting import Prompts, Window
from timbrel.models.speech_model import SpeechModel
from timbrel.models.voice import read_voice
from timbrel.models.weights import (
    CONTROLS,
    build_model,
    carry_controls,
    load_model,
    read_weights,
    save_weights,
)
from timbrel.nn.loading import load_strictly
from timbrel.storage import atomic, write_settings
from timbrel.text.lexicon import LEXICON_FILE, Lexicon
from timbrel.training.packing import pack
from timbrel.training.validation import forced_logits
from timbrel.training.voice_folder import NOTICES

TOLERANCE = 1e-3  # of the logits' spread
PROBE_FRAMES = 24


def merge(voice: str | Path, output: str | Path) -> Path:
    """Write the tuned `voice` as a model in the new folder `output`, if it computes the same."""
    family, output = read_family(find_model(voice)), Path(output).expanduser()
    if not family.voice:
        raise TimbrelError(
            f"{family.folder} is a whole model already. Name a folder that `tune` wrote."
        )
    if output.is_file() or any(output.glob("*")):
        raise TimbrelError(f"{output} exists. Give a new or empty folder to -o.")
    try:
        with atomic(output.resolve()) as partial:
            got, wanted = (
                _merge_published(family, partial)
                if isinstance(family, PublishedFamily)
                else _merge_own(family, partial)
            )
            if not (gap := ((got - wanted).abs().max() / wanted.std()).item()) <= TOLERANCE:
                raise TimbrelError(
                    f"Merged, {family.folder} would not give the same output (its logits differ by "
                    f"{gap:.2g} of their spread), so nothing was written. Use the voice as it is."
                )
    except (OSError, SafetensorError) as error:
        raise TimbrelError(f"Cannot write {output} ({error}). Check its free space.") from None
    return output


def _merge_own(voice: Family, output: Path) -> tuple[Tensor, Tensor]:
    """Write the model. Returns its logits and the voice's."""
    assert voice.voice
    folder, base, config = voice.folder, voice.base, read_config(voice.folder)
    codebooks, lexicon = load_codec(config.codec).codebooks, read_lexicon(base, config)
    # The base's voices are only right without the adapter, so they stay behind.
    voices = {name: config.prompt.voices[name] for name in voice.voice.speakers}
    alone = config.model_copy(
        update={"prompt": config.prompt.model_copy(update={"voices": voices})}
    )
    tensors = read_weights(folder)
    tensors[CONTROLS] = carry_controls(tensors[CONTROLS], config.prompt, alone.prompt)
    save_weights(tensors, output)
    write_settings(alone, output / CONFIG_FILE)
    for path in (p for pattern in (LEXICON_FILE, *NOTICES) for p in base.glob(pattern)):
        shutil.copyfile(path, output / path.name.replace("README", "BASE_README"))
    wanted = probe_logits(load_unmerged(folder, config, codebooks), lexicon)
    got = probe_logits(load_model(output, alone, codebooks), lexicon)
    return got, wanted


def _merge_published(voice: PublishedFamily, output: Path) -> tuple[Tensor, Tensor]:
    """As `_merge_own`. The two networks are in memory one at a time."""
    write_merged(voice, output)
    write_settings(voice.taught, output / TAUGHT_FILE)
    prompts, text, size = voice.prompts(), "One, two, three.", voice.codebook_size
    got = _probe(load_network(type(voice)(output)), prompts, text, voice.codebooks, size)
    # In 16 bits, an adapter beside its matrix rounds so differently that it would hide a fault.
    folded = got.dtype != torch.float32
    wanted = _probe(load_network(voice, folded=folded), prompts, text, voice.codebooks, size)
    return got.float(), wanted.float()


def load_unmerged(folder: Path, config: ModelConfig, codebooks: Tensor) -> SpeechModel:
    """A tuned voice as it was trained, with its adapter beside the base's matrices."""
    tensors = read_weights(folder, adapted=False)
    model = build_model(tensors, config, codebooks, folder)
    if (voice := read_voice(folder)) and not voice.full:
        lora, adapter = read_adapter(folder)
        add_lora(model, lora)
        load_strictly(model, tensors | adapter, folder)
    return model.eval()


def probe_logits(model: SpeechModel, lexicon: Lexicon | None) -> Tensor:
    config, size = model.config, model.head.codebook_size
    prompts = PromptFormat(config, lexicon)
    return _probe(model, prompts, config.prompt.alphabet[-40:], config.codebooks, size)


def _probe(model: Network, prompts: Prompts, text: str, codebooks: int, size: int) -> Tensor:
    """The logits of one made-up clip in the default voice."""
    rng = np.random.default_rng(0)
    codes = rng.integers(size, size=(PROBE_FRAMES, codebooks))
    delivery = Delivery({prompts.offer.voices[0]: 1.0}, prompts.offer.languages[0])
    lesson = prompts.lesson("probe", text, delivery, codes, Window(0, 0, PROBE_FRAMES))
    with torch.no_grad():
        return forced_logits(model, pack([lesson], 0, rng)[0][0])
