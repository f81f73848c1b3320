"""A model folder's `config.json`, and the preset sizes. Nothing here imports torch."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from timbrel.nn.config import TransformerConfig
from timbrel.storage import Settings

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
SCALE = ".row_scale"  # ends the name of the scales of a matrix that is stored in 8 bits


class Sampling(Settings):
    temperature: float = Field(0.4, ge=0, le=100)  # 0 is greedy
    top_k: int = Field(20, ge=0)  # 0 keeps every code
    top_p: float = Field(1.0, gt=0, le=1)
    repetition_penalty: float = Field(1.0, ge=0.01, le=100)
    repetition_window: int = Field(16, ge=1, le=1_000_000)  # frames


class HeadConfig(Settings):
    kind: Literal["depth", "delay"] = "depth"
    width: PositiveInt
    layers: PositiveInt
    mlp_width: PositiveInt
    # Codebooks drawn one after another. The sum of the others is estimated in one more step.
    drawn_codebooks: int = Field(ge=1, le=32)
    # In training, the share of frames on which each step after the first is scored.
    scored_share: float = Field(0.25, gt=0, le=1)


class CorruptionConfig(Settings):
    """Damage to the inputs in training, so that the model leans on the text and not on its past."""

    blanked_frames: float = Field(0.15, ge=0, lt=1)
    frame_noise: float = Field(0.3, ge=0)
    timing_jitter: float = Field(0.03, ge=0, le=0.2)
    spelled_words: float = Field(0.1, ge=0, le=1)  # share of lexicon words given as letters


class PromptConfig(Settings):
    """What the training data taught the model to read."""

    voices: dict[str, PositiveFloat]  # name -> its length of speech, relative to `token_frames`
    languages: list[str]
    emotions: list[str]
    traits: list[str]
    alphabet: str
    phonemes: list[str]  # empty without a lexicon
    lexicon_language: str | None
    token_frames: list[float]  # the usual duration of each text id
    piece_characters: PositiveInt  # longer text is spoken in pieces
    aliases: dict[str, str] = Field(default_factory=dict)  # second names of voices
    voice_levels: dict[str, float] = Field(default_factory=dict)  # dB, added to what is made
    emotion_levels: dict[str, float] = Field(default_factory=dict)
    # A model only partly follows a change of pace, which is therefore raised to this power.
    pace_drive: float = Field(1.0, ge=1, le=3)
    # The share of a trait's positive values that reaches the model, if it overshoots there.
    rising_shares: dict[str, PositiveFloat] = Field(default_factory=dict)
    trait_ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)

    @property
    def controls(self) -> list[tuple[str, str]]:
        """The kind and name of each conditioning vector, in the order of the model's table."""
        names = (self.voices, self.languages, self.emotions, self.traits)
        kinds = ("voice", "language", "emotion", "trait")
        return [(kind, name) for kind, own in zip(kinds, names, strict=True) for name in own]


class Architecture(Settings):
    backbone: TransformerConfig
    head: HeadConfig
    corruption: CorruptionConfig = CorruptionConfig()
    sampling: Sampling = Sampling()
    # The share of lessons that follow another clip of their speaker, which teaches cloning.
    reference_share: float = Field(0.0, ge=0, lt=1)


class ModelConfig(Architecture):
    format: Literal["timbrel-model/1"]
    family: Literal["timbrel"] = "timbrel"
    codec: str
    codec_revision: str
    codebooks: int = Field(ge=2)  # how many the model was trained on
    prompt: PromptConfig

    @property
    def delay(self) -> int:
        """How many steps after it began a frame is whole."""
        return min(self.head.drawn_codebooks, self.codebooks - 1) * (self.head.kind == "delay")

    @property
    def draws(self) -> int:
        """How many random numbers a step takes."""
        return self.head.drawn_codebooks


def _size(width: int, layers: int, head_width: int, head_layers: int, drawn: int) -> dict[str, Any]:
    backbone = {"width": width, "layers": layers, "heads": width // 64, "mlp_width": 3 * width}
    head = {"width": head_width, "layers": head_layers, "mlp_width": head_width * 3 // 2}
    return {
        "backbone": backbone | {"rotary_base": 1000.0, "distance_bias": True},
        "head": head | {"drawn_codebooks": drawn},
    }


SIZES = {
    "tiny": _size(128, 2, 128, 1, drawn=8),
    "small": _size(256, 8, 512, 2, drawn=8),
    "medium": _size(512, 16, 768, 3, drawn=8),
    "large": _size(1024, 16, 1024, 4, drawn=12),
    "xlarge": _size(1408, 26, 1024, 6, drawn=16),
}
