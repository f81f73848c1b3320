"""MOSS-TTS-Nano."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from timbrel.codecs.folder import BUNDLED
from timbrel.models.config import Sampling
from timbrel.models.delivery import Delivery
from timbrel.models.families.moss_delay import FULL_RECIPE, LORA_RECIPE
from timbrel.models.families.moss_template import user_pieces
from timbrel.models.families.plain_text import PIECES_FILE, SentencePieces
from timbrel.models.families.published import WHOLE_UTTERANCE, PublishedFamily
from timbrel.models.families.published_prompts import Ids, PublishedPrompts, after_lead_in
from timbrel.nn.names import Names, nest
from timbrel.nn.published import Published, moss_gpt2_config
from timbrel.nn.published_names import MOSS_GPT2
from timbrel.storage import parse_settings

if TYPE_CHECKING:
    from timbrel.models.network import Network

CODEC, CLOSING = "OpenMOSS-Team/MOSS-Audio-Tokenizer-Nano", "\n</user_inst>"
NAMES = Names(
    {
        "transformer.wte": "embedder.tokens",
        "audio_embeddings.#": "embedder.codes.#",
        "local_transformer.wte": (),
        **nest("transformer.", "backbone.", MOSS_GPT2),
        **nest("local_transformer.", "head.depth.", MOSS_GPT2),
    }
)


class _Vocabulary(Published):
    vocab_size: PositiveInt


class NanoConfig(Published):
    gpt2_config: dict[str, Any]
    local_transformer_layers: PositiveInt
    n_vq: PositiveInt
    audio_vocab_size: PositiveInt = 1024
    im_start_token_id: int = 4
    im_end_token_id: int = 5
    audio_start_token_id: int = 6
    audio_end_token_id: int = 7
    audio_user_slot_token_id: int = 8
    audio_assistant_slot_token_id: int = 9
    audio_tokenizer_pretrained_name_or_path: str | None = None


class NanoPrompts(PublishedPrompts):
    """The delay models' chat, but each part is tokenised on its own, and a row is a whole frame."""

    piece_frames, auditions = 200, True

    def __init__(self, family: "Nano") -> None:
        super().__init__(family.offer, family.taught, family.codebooks)
        self._theirs, self._encode = family.theirs, SentencePieces(family.base / PIECES_FILE)

    def check(self, delivery: Delivery) -> None:
        super().check(delivery)
        after_lead_in("", delivery)

    def question(self, text: str, delivery: Delivery, frames: int | None) -> Ids:
        theirs, template = self._theirs, self._encode.template
        fields = {"instruction": self.voice_instruction(delivery), "text": ""}
        opening, listed = user_pieces(fields, [True], dialogue=False)
        ids = [theirs.im_start_token_id, *template("user\n")]
        ids += template(opening.removesuffix("[S1]:\n"))
        parts = []
        if delivery.reference and not delivery.lead_in:
            heard = self.frame_rows(delivery.reference.codes, theirs.audio_user_slot_token_id)
            parts = [self.text_rows([*ids, theirs.audio_start_token_id]), heard]
            ids = [theirs.audio_end_token_id]
        else:
            ids += template("None")
        ids += template(listed.removesuffix(CLOSING)) + self._encode(after_lead_in(text, delivery))
        ids += [*template(CLOSING), theirs.im_end_token_id, *template("\n")]
        ids += [theirs.im_start_token_id, *template("assistant\n"), theirs.audio_start_token_id]
        parts.append(self.text_rows(ids))
        if lead_in := delivery.lead_in:
            parts.append(self.frame_rows(lead_in.codes, theirs.audio_assistant_slot_token_id))
        return np.concatenate(parts)

    def answer(self, codes: Ids) -> tuple[Ids, int]:
        said = self.frame_rows(codes, self._theirs.audio_assistant_slot_token_id)
        return np.concatenate([said, self.text_rows([self._theirs.audio_end_token_id])]), len(codes)


class Nano(PublishedFamily):
    name, exports, usual_licence = "moss-tts-nano", True, "apache-2.0"
    languages: ClassVar = "en ar cs da de el es fa fr hu it ja ko pl pt ru sv tr zh".split()  # noqa: SIM905
    lora_scope, full_by_default = "(local_)?transformer", True
    lora_recipe: ClassVar = LORA_RECIPE | {"targets": "c_attn, c_proj, fc_in, fc_out"}
    full_recipe = FULL_RECIPE

    def read(self, values: dict[str, Any], origin: Path) -> None:
        self.theirs = theirs = parse_settings(NanoConfig, values, origin)
        self.vocabulary = parse_settings(_Vocabulary, theirs.gpt2_config, origin).vocab_size
        self.backbone = moss_gpt2_config(theirs.gpt2_config, origin)
        self.codebooks, self.codebook_size, self.choices = theirs.n_vq, theirs.audio_vocab_size, 1
        named, bundled = theirs.audio_tokenizer_pretrained_name_or_path, self.base / BUNDLED
        self.codec = bundled if bundled.is_dir() else named or CODEC
        self.controls = ["reference", "reference_text", "continue_from"]
        self.sampling = Sampling(
            temperature=0.8,
            top_k=25,
            top_p=0.95,
            repetition_penalty=1.2,
            repetition_window=WHOLE_UTTERANCE,
        )
        self.names = self.paths = NAMES
        self.tied = {"text_lm_head": "transformer.wte", "audio_lm_heads.#": "audio_embeddings.#"}

    def build(self) -> "Network":
        from timbrel.models.heads.moss import NanoHead
        from timbrel.models.table_network import TableEmbedder, TableNetwork

        theirs, sizes = self.theirs, (self.codebooks, self.codebook_size)
        depth = self.backbone.model_copy(update={"layers": theirs.local_transformer_layers})
        embedder = TableEmbedder(self.vocabulary, *sizes, self.backbone.width)
        tokens = theirs.audio_assistant_slot_token_id, theirs.audio_end_token_id
        return TableNetwork(embedder, self.backbone, NanoHead(depth, *sizes, *tokens))

    def prompts(self) -> NanoPrompts:
        return NanoPrompts(self)


FAMILY = Nano
