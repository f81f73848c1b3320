"""Writing a voice's weights as a whole model, and checking that it computes the same."""

import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from timbrel.codecs.catalogue import load_codec
from timbrel.errors import TimbrelError
from timbrel.models.adapter import UP, add_lora, read_adapter
from timbrel.models.config import CONFIG_FILE, ModelConfig
from timbrel.models.delivery import Delivery
from timbrel.models.families.own import OwnFamily
from timbrel.models.families.published import PublishedFamily
from timbrel.models.families.published_weights import load_network, write_merged
from timbrel.models.family import Family
from timbrel.models.folder import TAUGHT_FILE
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
from timbrel.storage import write_settings
from timbrel.text.lexicon import LEXICON_FILE, Lexicon
from timbrel.training.packing import pack
from timbrel.training.validation import forced_logits
from timbrel.training.voice_folder import NOTICES

TOLERANCE = 1e-3  # of the logits' spread
PROBE_FRAMES, PROBE_ROWS = 24, 64


def merge_own(voice: OwnFamily, output: Path) -> None:
    assert voice.voice
    folder, config = voice.folder, voice.config
    # The base's voices are only right without the adapter, so they stay behind.
    voices = {name: config.prompt.voices[name] for name in voice.voice.speakers}
    alone = config.model_copy(
        update={"prompt": config.prompt.model_copy(update={"voices": voices})}
    )
    tensors = read_weights(folder)
    tensors[CONTROLS] = carry_controls(tensors[CONTROLS], config.prompt, alone.prompt)
    save_weights(tensors, output)
    write_settings(alone, output / CONFIG_FILE)
    for path in (p for pattern in (LEXICON_FILE, *NOTICES) for p in voice.base.glob(pattern)):
        shutil.copyfile(path, output / path.name.replace("README", "BASE_README"))
    codebooks = load_codec(config.codec).codebooks
    wanted = probe_logits(load_unmerged(folder, config, codebooks), voice.lexicon)
    _check_logits(voice, probe_logits(load_model(output, alone, codebooks), voice.lexicon), wanted)


def merge_published(voice: PublishedFamily, output: Path) -> None:
    write_merged(voice, output)
    write_settings(voice.taught, output / TAUGHT_FILE)
    prompts, text, size = voice.prompts(), "One, two, three.", voice.codebook_size
    merged = load_network(type(voice)(output))
    got = _probe(merged, prompts, text, voice.codebooks, size)
    # In 16 bits, an adapter beside its matrix moves the logits by so much rounding that it would
    # hide a fault. There the layers show that the fold is right, and the logits that the rest is.
    if folded := got.dtype != torch.float32:
        _check_layers(voice, merged)
    del merged  # to make room for the voice's network
    wanted = _probe(load_network(voice, folded=folded), prompts, text, voice.codebooks, size)
    _check_logits(voice, got.float(), wanted.float())


@torch.no_grad()
def _check_layers(voice: PublishedFamily, merged: Network) -> None:
    """In float32, a merged layer must match its adapted one to within its weights' rounding."""
    if not voice.voice or voice.voice.full:
        return
    unmerged, generator = load_network(voice, folded=False), torch.Generator().manual_seed(0)
    adapter = read_adapter(voice.folder, voice.paths)[1]  # unrounded, unlike the network's copy

    def respond(network: Network, name: str, rows: Tensor) -> Tensor:
        layer = network.get_submodule(name)
        exact = {n: adapter.get(f"{name}.{n}", t).float() for n, t in layer.named_parameters()}
        response: Tensor = torch.func.functional_call(layer, exact, rows)
        return response

    for name in (key.removesuffix(UP) for key in adapter if key.endswith(UP)):
        weight = merged.get_parameter(f"{name}.weight")
        rows = torch.randn(PROBE_ROWS, weight.shape[1], generator=generator)
        got, wanted = (respond(network, name, rows) for network in (merged, unmerged))
        gap = (got - wanted).norm() / wanted.norm()
        if not gap <= torch.finfo(weight.dtype).eps / 2:
            raise _differs(voice, f"its layer {voice.paths.published(name)} is off by {gap:.1%}")


def _check_logits(voice: Family, got: Tensor, wanted: Tensor) -> None:
    if not (gap := ((got - wanted).abs().max() / wanted.std()).item()) <= TOLERANCE:
        raise _differs(voice, f"its logits differ by {gap:.2g} of their spread")


def _differs(voice: Family, how: str) -> TimbrelError:
    return TimbrelError(
        f"Merged, {voice.folder} would not give the same output ({how}), so nothing was written. "
        "Use the voice as it is."
    )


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
