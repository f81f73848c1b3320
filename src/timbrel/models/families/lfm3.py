"""Liquid AI's LFM3-Audio, for speech output. Its speech encoder is carried along and never run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AliasChoices, Field, PositiveInt, model_validator

from timbrel.codecs.folder import BUNDLED
from timbrel.models.config import Sampling
from timbrel.models.delivery import Delivery
from timbrel.models.families.languages import UNKNOWN, language_name
from timbrel.models.families.plain_text import TOKENIZER_FILE, PlainText, read_tokenizer
from timbrel.models.families.published import PublishedFamily, split_rows
from timbrel.models.families.published_prompts import Ids, PublishedPrompts
from timbrel.nn.names import Names, Table, nest
from timbrel.nn.published import Published, lfm3_config
from timbrel.nn.published_names import LFM3
from timbrel.storage import parse_settings

if TYPE_CHECKING:
    from timbrel.models.network import Network

LORA_RECIPE: dict[str, Any] = {
    "rank": 16,
    "dropout": 0.05,
    "epochs": 2,
    "batch_clips": 8,
    "learning_rate": 2e-4,
    "betas": (0.9, 0.999),
    "weight_decay": 0.0,
    "warm_up": 10,
    "decay": "cosine",
}
FULL_RECIPE: dict[str, Any] = {"learning_rate": 2e-5}
SAMPLING = {"temperature": 1.0, "top_k": 128, "repetition_penalty": 1.1, "repetition_window": 4096}
MARKERS = ("<|startoftext|>", "<|im_start|>", "<|im_end|>")


class Lfm3AudioConfig(Published):
    """The published file has the first spellings, and transformers saves the second."""

    text: dict[str, Any] = Field(validation_alias=AliasChoices("lfm", "text_config"))
    depth: dict[str, Any] = Field(validation_alias=AliasChoices("depthformer", "depth_config"))
    count: PositiveInt = Field(12, validation_alias=AliasChoices("codebooks", "num_codebooks"))
    size: int = Field(2017, validation_alias=AliasChoices("audio_vocab_size", "codebook_size"))
    maskgit_steps: PositiveInt = 3
    maskgit_schedule: list[PositiveInt] | None = None
    audio_eos_code: int | None = None
    audio_start_token_id: int = 125_012
    tie_word_embeddings: Literal[True] = True
    text_loss_weight: Literal[1] = 1
    audio_loss_weight: Literal[1] = 1

    @property
    def schedule(self) -> list[int]:
        each, left = divmod(self.count, self.maskgit_steps)
        return self.maskgit_schedule or [each] * (self.maskgit_steps - 1) + [each + left]

    @model_validator(mode="after")
    def _check_frames(self) -> Self:
        if sum(self.schedule) != self.count or self.audio_eos_code not in (None, self.size - 1):
            raise ValueError("maskgit_schedule must reveal each codebook; audio_eos_code is last")
        return self


class _Vocabulary(Published):
    vocab_size: PositiveInt = 128_000


def _tensor_names(text: str, frames: str, depth: str, layers: str, codebooks: int) -> Table:
    """The file and the publisher's modules differ only in these prefixes."""
    return {
        text + "embed_tokens": "embedder.tokens",
        frames + "codebook_embedding": split_rows("embedder.codes", codebooks),
        depth + "depth_linear": "head.slots",
        depth + "mask_embedding": "head.mask",
        depth + "depth_embeddings.#.embedding": "head.tables.#",
        depth + "depth_embeddings.#.embedding_norm": "head.norms.#",
        **nest(text, "backbone.", LFM3),
        **nest(layers, "head.depth.", LFM3),
    }


class Lfm3Prompts(PublishedPrompts):
    """A chat whose system turn names the language and the voice."""

    piece_frames = 250

    def __init__(self, family: "Lfm3Audio") -> None:
        super().__init__(family.offer, family.taught, family.codebooks)
        self._theirs = family.theirs
        self._encode = PlainText(read_tokenizer(family.base / TOKENIZER_FILE))
        self._begin, self._open, self._close = map(self._encode.marker, MARKERS)

    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        instruction = delivery.directions.get("instruction") or self._instruction(delivery)
        ids, encode = [self._begin], self._encode
        for role, content in (("system", instruction), ("user", text)):
            ids += [self._open, *encode(f"{role}\n{content}"), self._close, *encode("\n")]
        ids += [self._open, *encode("assistant\n"), self._theirs.audio_start_token_id]
        return self.text_rows(ids)

    def answer(self, codes: Ids) -> tuple[Ids, int]:
        closing = self.text_rows([self._close, *self._encode("\n")])
        return np.concatenate([self.closed_rows(codes, self._theirs.size - 1), closing]), len(codes)

    def _instruction(self, delivery: Delivery) -> str:
        code, voice = delivery.language, self.voice(delivery)
        language = "American English" if code in ("en", UNKNOWN) else language_name(code)
        whose = f"{voice}'s" if voice in self.taught.voices else f"a {voice}"
        return f"Perform TTS in {language} using {whose} voice."


class Lfm3Audio(PublishedFamily):
    name = "lfm3-audio"
    usual_licence = "LFM Open License v1.0"
    stock_voices: ClassVar = ["female", "male"]
    languages: ClassVar = "en ar da de el es fi fr he it ja ko nl pl pt sv tr zh".split()  # noqa: SIM905
    lora_scope = r"model\.(language_model|depth_decoder)"
    lora_recipe: ClassVar = LORA_RECIPE | {
        "targets": "q_proj, k_proj, v_proj, o_proj, in_proj, out_proj, w1, w2, w3"
    }
    full_recipe = FULL_RECIPE

    def read(self, values: dict[str, Any], origin: Path) -> None:
        self.theirs = theirs = parse_settings(Lfm3AudioConfig, values, origin)
        self.vocabulary = parse_settings(_Vocabulary, theirs.text, origin).vocab_size
        self.backbone = lfm3_config(theirs.text | {"is_causal": True}, origin)
        self.depth = lfm3_config(theirs.depth | {"is_causal": False}, origin)
        self.codebooks = self.choices = theirs.count
        self.codebook_size, self.controls = theirs.size - 1, ["instruction"]
        bundled = self.base / BUNDLED
        self.codec = bundled if bundled.is_dir() else "LiquidAI/LFM3-Audio-2B"
        given = self.generation_settings()
        self.sampling = parse_settings(
            Sampling, {n: given.get(f"audio_{n}", SAMPLING[n]) for n in SAMPLING}, self.base
        )
        depth = "model.depth_decoder."
        modules = _tensor_names(
            "model.language_model.", "model.", depth, depth + "model.", theirs.count
        )
        in_file = _tensor_names("lfm.model.", "", "", "depthformer.model.", theirs.count)
        speech_input = ("encoder", "mlp.model", "model.audio_encoder", "model.audio_projector")
        self.paths = Names(modules)
        self.names = Names({**in_file, **modules, **dict.fromkeys(speech_input, ())})
        self.tied = {
            "depth_embeddings.#.to_logits": "depth_embeddings.#.embedding",
            "lfm.lm_head": "lfm.model.embed_tokens",
        }

    def build(self) -> "Network":
        from timbrel.models.heads.masked import MaskedHead
        from timbrel.models.table_network import TableEmbedder, TableNetwork

        theirs, width = self.theirs, self.backbone.width
        embedder = TableEmbedder(self.vocabulary, theirs.count, theirs.size, width)
        head = MaskedHead(width, self.depth, theirs.size, theirs.schedule)
        return TableNetwork(embedder, self.backbone, head)

    def prompts(self) -> Lfm3Prompts:
        return Lfm3Prompts(self)


FAMILY = Lfm3Audio
