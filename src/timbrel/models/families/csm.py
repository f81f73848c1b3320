"""Sesame's CSM, in the layout of transformers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from timbrel.codecs.configs import MimiConfig
from timbrel.models.config import Sampling
from timbrel.models.delivery import Delivery
from timbrel.models.families.lfm3 import FULL_RECIPE, LORA_RECIPE
from timbrel.models.families.plain_text import TOKENIZER_FILE, PlainText, read_tokenizer
from timbrel.models.families.published import PublishedFamily, split_rows
from timbrel.models.families.published_prompts import Ids, PublishedPrompts, transcript
from timbrel.nn.names import Names, Table, nest
from timbrel.nn.published import Published, llama_config
from timbrel.nn.published_names import LLAMA
from timbrel.storage import parse_settings

if TYPE_CHECKING:
    from timbrel.models.network import Network

# transformers' defaults, which a config may leave out.
SHARED = {"intermediate_size": 8192, "rms_norm_eps": 1e-5, "rope_theta": 500_000}
SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
BACKBONE = SHARED | dict(zip(SIZES, (2048, 16, 32, 8), strict=True))
DEPTH = SHARED | dict(zip(SIZES, (1024, 4, 8, 2), strict=True))
FRAME_TABLE = "backbone_model.embed_tokens.embed_audio_tokens"
DEPTH_TABLE = "depth_decoder.model.embed_tokens"
MODULES: Table = {
    "embed_text_tokens": "embedder.tokens",
    "lm_head": "head.first",
    "depth_decoder.model.inputs_embeds_projector": "head.in_proj",
    "depth_decoder.codebooks_head.weight": "head.later",
    "codec_model": (),
    **nest("backbone_model.", "backbone.", LLAMA),
    **nest("depth_decoder.model.", "head.depth.", LLAMA),
}


class CsmConfig(Published):
    num_codebooks: int = Field(32, ge=2)
    vocab_size: PositiveInt = 2051
    text_vocab_size: PositiveInt = 128_256
    bos_token_id: int = 128_000
    codebook_eos_token_id: int = 0
    tie_codebooks_embeddings: bool = True
    depth_decoder_config: dict[str, Any] | None = None
    codec_config: MimiConfig | None = None


class CsmPrompts(PublishedPrompts):
    """Each turn is its speaker's number and its text, then its frames and a frame of zeros."""

    piece_frames, auditions = 150, True

    def __init__(self, family: "Csm") -> None:
        super().__init__(family.offer, family.taught, family.codebooks)
        self._theirs = family.theirs
        self._encode = PlainText(read_tokenizer(family.base / TOKENIZER_FILE))
        self._end_of_text = self._encode.marker("<|end_of_text|>")

    def check(self, delivery: Delivery) -> None:
        super().check(delivery)
        if delivery.reference:
            transcript(delivery.reference, "a clip")

    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        voice = self.voice(delivery)
        speaker, earlier = self.taught.voices.index(voice) if voice else 0, []
        if clip := delivery.reference:
            heard = self.closed_rows(clip.codes, self._theirs.codebook_eos_token_id)
            earlier = [self._turn(speaker, transcript(clip, "a clip")), heard]
        return np.concatenate([*earlier, self._turn(speaker, text)])

    def answer(self, codes: Ids) -> tuple[Ids, int]:
        return self.closed_rows(codes, self._theirs.codebook_eos_token_id), len(codes)

    def _turn(self, speaker: int, text: str) -> Ids:
        words = self._encode(f"[{speaker}]{text}")
        return self.text_rows([self._theirs.bos_token_id, *words, self._end_of_text])


class Csm(PublishedFamily):
    name, exports, usual_licence = "csm", True, "apache-2.0"
    languages: ClassVar = ["en"]
    lora_scope = "(backbone_model|depth_decoder)"
    # Sesame publishes no recipe, so this is that of the nearest model.
    lora_recipe: ClassVar = LORA_RECIPE | {
        "targets": "q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj",
    }
    full_recipe = FULL_RECIPE

    def read(self, values: dict[str, Any], origin: Path) -> None:
        self.theirs = theirs = parse_settings(CsmConfig, values, origin)
        self.backbone = llama_config(BACKBONE | values, origin)
        self.depth = llama_config(DEPTH | (theirs.depth_decoder_config or {}), origin)
        self.codebooks, self.codec = theirs.num_codebooks, self.base
        self.codebook_size = (theirs.codec_config or MimiConfig()).codebook_size
        self.controls = ["reference", "reference_text", "continue_from"]
        given = self.generation_settings()
        usual = {"temperature": 0.9, "top_k": 50, "top_p": 1.0}
        self.sampling = parse_settings(
            Sampling, {name: given.get(name, usual[name]) for name in usual}, self.base
        )
        tables = {FRAME_TABLE: split_rows("embedder.codes", self.codebooks)}
        if theirs.tie_codebooks_embeddings:
            self.tied = {DEPTH_TABLE: FRAME_TABLE}
        else:
            tables[DEPTH_TABLE] = split_rows("head.own_tables", self.codebooks)
        self.names = self.paths = Names({**MODULES, **tables})

    def build(self) -> "Network":
        from timbrel.models.heads.csm import CsmHead
        from timbrel.models.table_network import TableEmbedder, TableNetwork

        theirs, width = self.theirs, self.backbone.width
        head = CsmHead(
            width,
            self.depth,
            codebooks=self.codebooks,
            logits=theirs.vocab_size,
            codes=self.codebook_size,
            end_code=theirs.codebook_eos_token_id,
            tied=theirs.tie_codebooks_embeddings,
        )
        embedder = TableEmbedder(theirs.text_vocab_size, self.codebooks, theirs.vocab_size, width)
        return TableNetwork(embedder, self.backbone, head)

    def prompts(self) -> CsmPrompts:
        return CsmPrompts(self)


FAMILY = Csm
