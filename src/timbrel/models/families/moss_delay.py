"""MOSS-TTS's delay models: MOSS-TTS itself, TTSD, VoiceGenerator and SoundEffect."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, PositiveInt

from timbrel.codecs.folder import BUNDLED
from timbrel.models.config import Sampling
from timbrel.models.delivery import DIRECTIONS
from timbrel.models.families.languages import NAMES as LANGUAGES
from timbrel.models.families.moss_delay_prompts import DelayPrompts, DialoguePrompts, SoundPrompts
from timbrel.models.families.moss_prompt import MossConfig, MossPrompt
from timbrel.models.families.moss_template import is_dialogue_model
from timbrel.models.families.plain_text import TOKENIZER_FILE, read_tokenizer
from timbrel.models.families.published import WHOLE_UTTERANCE, PublishedFamily
from timbrel.models.voice import Taught
from timbrel.nn.names import Names, nest
from timbrel.nn.published import Published, qwen3_config, read_json
from timbrel.nn.published_names import LLAMA
from timbrel.storage import parse_settings

if TYPE_CHECKING:
    from timbrel.models.network import Network

CODEC, SETTINGS_FILE = "OpenMOSS-Team/MOSS-Audio-Tokenizer", "processor_config.json"
# The publisher tunes every weight. LoRA keeps that schedule, at a rate that suits an adapter.
FULL_RECIPE: dict[str, Any] = {"learning_rate": 1e-5}
LORA_RECIPE: dict[str, Any] = {
    "rank": 16,
    "dropout": 0.05,
    "epochs": 3,
    "batch_clips": 1,
    "learning_rate": 1e-4,
    "betas": (0.9, 0.95),
    "weight_decay": 0.1,
    "warm_up": 0.03,
    "decay": "linear",
}
# Temperature, top-k, top-p and repetition penalty, as the publisher recommends.
VARIANTS = {
    "ttsd": (1.1, 50, 0.9, 1.1),
    "voicegenerator": (1.5, 50, 0.6, 1.1),
    "soundeffect": (1.5, 50, 0.6, 1.2),
    "tts": (1.7, 25, 0.8, 1.0),
}
PROMPTS = {"ttsd": DialoguePrompts, "soundeffect": SoundPrompts}


class _Vocabulary(Published):
    vocab_size: PositiveInt


class DelayConfig(MossConfig):
    language_config: dict[str, Any]
    n_vq: int = Field(32, ge=2)


def codec_of(folder: Path) -> str | Path:
    if (folder / BUNDLED).is_dir():
        return folder / BUNDLED
    settings = read_json(folder / SETTINGS_FILE) if (folder / SETTINGS_FILE).is_file() else {}
    key = "audio_tokenizer_name_or_path"
    return (settings.get("audio_tokenizer") or {}).get(key) or settings.get(key) or CODEC


def variant_of(folder: Path) -> str:
    """Their configs are alike, so two of them are known only by their folder's or hub name."""
    named = folder.resolve()
    name = (named.parents[1] if named.parent.name == "snapshots" else named).name
    if is_dialogue_model(folder, name):
        return "ttsd"
    letters = "".join(filter(str.isalpha, name.lower()))
    return next((known for known in ("voicegenerator", "soundeffect") if known in letters), "tts")


class MossDelay(PublishedFamily):
    name, usual_licence = "moss-tts", "apache-2.0"
    languages: ClassVar = list(LANGUAGES)
    lora_scope = "language_model"
    lora_recipe: ClassVar = LORA_RECIPE | {
        "targets": "gate_proj, up_proj, down_proj",
        "checkpoint_activations": True,
    }
    full_recipe = FULL_RECIPE

    def read(self, values: dict[str, Any], origin: Path) -> None:
        self.theirs = theirs = parse_settings(DelayConfig, values, origin)
        self.vocabulary = parse_settings(_Vocabulary, theirs.language_config, origin).vocab_size
        self.backbone = qwen3_config(theirs.language_config, origin)
        self.codebooks, self.codebook_size = theirs.n_vq, theirs.audio_vocab_size
        self.choices, self.delay, self.codec = 1, theirs.n_vq - 1, codec_of(self.base)
        stated = self.taught.variant
        self.variant = stated if stated in VARIANTS else variant_of(self.base)
        self.says_words = self.variant != "soundeffect"
        settings = (*VARIANTS[self.variant], WHOLE_UTTERANCE)
        sampling = dict(zip(Sampling.model_fields, settings, strict=True))
        self.sampling = parse_settings(Sampling, sampling, origin)
        alone = [] if self.variant == "ttsd" else ["duration", "continue_from"]
        self.controls = ["reference", "reference_text", *alone, *DIRECTIONS]
        self.names = self.paths = Names(
            {
                "language_model.embed_tokens": "embedder.tokens",
                "emb_ext.#": "embedder.codes.#",
                "lm_heads.0": "head.text",
                **{f"lm_heads.{k + 1}": f"head.audio.{k}" for k in range(theirs.n_vq)},
                **nest("language_model.", "backbone.", LLAMA),
            }
        )

    def build(self) -> "Network":
        from timbrel.models.heads.moss import MossDelayHead
        from timbrel.models.table_network import TableEmbedder, TableNetwork

        theirs, width, size = self.theirs, self.backbone.width, self.codebook_size
        embedder = TableEmbedder(
            self.vocabulary, self.codebooks, size + 1, width, theirs.audio_pad_code
        )
        slots = theirs.audio_assistant_gen_slot_token_id, theirs.audio_assistant_delay_slot_token_id
        head = MossDelayHead(width, self.vocabulary, self.codebooks, size, *slots)
        return TableNetwork(embedder, self.backbone, head)

    def prompts(self) -> DelayPrompts:
        chat = MossPrompt(read_tokenizer(self.base / TOKENIZER_FILE), self.theirs)
        prompts = PROMPTS.get(self.variant, DelayPrompts)(self.offer, self.taught, chat)
        prompts.auditions = self.variant == "tts"
        return prompts

    def describe(self, voices: list[str], aliases: dict[str, str], languages: list[str]) -> Taught:
        taught = super().describe(voices, aliases, languages)
        return taught.model_copy(update={"variant": self.variant})

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"variant": self.variant}


FAMILY = MossDelay
