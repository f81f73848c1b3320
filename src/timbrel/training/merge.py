"""`merge`: a tuned voice as a model that stands alone."""

import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from timbrel.codecs.catalogue import load_codec
from timbrel.errors import TimbrelError
from timbrel.models.adapter import add_lora, read_adapter
from timbrel.models.config import CONFIG_FILE, ModelConfig
from timbrel.models.delivery import Delivery
from timbrel.models.folder import find_model, read_config, read_lexicon
from timbrel.models.prompt import PromptFormat, Window
from timbrel.models.speech_model import SpeechModel
from timbrel.models.voice import find_base, read_voice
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
    folder, output = find_model(voice), Path(output).expanduser()
    if not (tuned := read_voice(folder)):
        raise TimbrelError(f"{folder} is a whole model already. Name a folder that `tune` wrote.")
    if output.is_file() or any(output.glob("*")):
        raise TimbrelError(f"{output} exists. Give a new or empty folder to -o.")
    base, config = find_base(folder, tuned), read_config(folder)
    codebooks, lexicon = load_codec(config.codec).codebooks, read_lexicon(base, config)
    # The base's voices are only right without the adapter, so they stay behind.
    voices = {name: config.prompt.voices[name] for name in tuned.speakers}
    alone = config.model_copy(
        update={"prompt": config.prompt.model_copy(update={"voices": voices})}
    )
    tensors = read_weights(folder)
    tensors[CONTROLS] = carry_controls(tensors[CONTROLS], config.prompt, alone.prompt)
    try:
        with atomic(output.resolve()) as partial:
            save_weights(tensors, partial)
            write_settings(alone, partial / CONFIG_FILE)
            for path in (p for pattern in (LEXICON_FILE, *NOTICES) for p in base.glob(pattern)):
                shutil.copyfile(path, partial / path.name.replace("README", "BASE_README"))
            wanted = probe_logits(load_unmerged(folder, config, codebooks), lexicon)
            got = probe_logits(load_model(partial, alone, codebooks), lexicon)
            if not (gap := ((got - wanted).abs().max() / wanted.std()).item()) <= TOLERANCE:
                raise TimbrelError(
                    f"Merged, {folder} would not give the same output (its logits differ by "
                    f"{gap:.2g} of their spread), so nothing was written. Use the voice as it is."
                )
    except OSError as error:
        raise TimbrelError(f"Cannot write {output} ({error}). Check its free space.") from None
    return output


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
    """The logits of one made-up clip in the default voice."""
    config, rng = model.config, np.random.default_rng(0)
    prompts = PromptFormat(config, lexicon)
    codes = rng.integers(model.head.codebook_size, size=(PROBE_FRAMES, config.codebooks))
    delivery = Delivery({prompts.offer.voices[0]: 1.0}, prompts.offer.languages[0])
    window = Window(0, 0, PROBE_FRAMES)
    lesson = prompts.lesson("probe", config.prompt.alphabet[-40:], delivery, codes, window)
    with torch.no_grad():
        return forced_logits(model, pack([lesson], 1024, rng)[0][0])
