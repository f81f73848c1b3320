"""Random models and made-up datasets, for the tests that need no real speech."""

import json

import numpy as np
import torch

import timbrel
from timbrel.codecs.catalogue import MIMI
from timbrel.engine.loaded import LoadedModel
from timbrel.engine.references import References
from timbrel.engine.request import Request
from timbrel.models.config import ModelConfig
from timbrel.models.delivery import Delivery
from timbrel.models.prompt import PromptFormat
from timbrel.models.prompting import Window
from timbrel.models.speech_model import SpeechModel

CODEBOOKS, CODES = 6, 40
ANNA = Delivery({"anna": 1.0}, "en")
WORDS = ["red", "green", "blue", "stone", "river", "cloud", "walks", "sings", "slowly", "home"]


def small_config(drawn=4, kind="depth", **backbone):
    layers = {"width": 32, "layers": 2, "heads": 4, "head_width": 8, "mlp_width": 48}
    return ModelConfig(
        format="timbrel-model/1",
        codec=MIMI.name,
        codec_revision=MIMI.revision,
        codebooks=CODEBOOKS,
        backbone=layers | {"distance_bias": True} | backbone,
        reference_share=0.25,
        head={
            "kind": kind,
            "width": 24,
            "layers": 2,
            "mlp_width": 32,
            "drawn_codebooks": drawn,
            "scored_share": 1,
        },
        corruption={"blanked_frames": 0, "frame_noise": 0},
        prompt={
            "voices": {"anna": 1.0, "ben": 1.5},
            "languages": ["en", "el"],
            "emotions": ["angry"],
            "traits": ["pitch"],
            "alphabet": " ,.abcdefghijklmnopqrstuvwxyzδενήξρα",
            "phonemes": [],
            "lexicon_language": None,
            "token_frames": [0.8] * 257,
            "piece_characters": 60,
            "trait_ranges": {"pitch": (-2, 2)},
        },
    )


def small_model(config):
    """Every weight is random, those of the norms too."""
    torch.manual_seed(0)
    model = SpeechModel(config, torch.randn(CODEBOOKS, CODES, 16))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.1)
        model.embedder.tokens.weight[0] = 0
    return model.eval()


def plan(text, **options):
    """For the small config, with no weights."""
    config = small_config()
    model = LoadedModel(config, PromptFormat(config, None), None)
    return Request([model], References(MIMI, CODEBOOKS), options).plan(text)


def random_lesson(config, text="hello there.", frames=9, delivery=ANNA, window=None):
    codes = np.random.default_rng(frames).integers(CODES, size=(frames, CODEBOOKS))
    prompts = PromptFormat(config, None)
    return prompts.lesson(text, text, delivery, codes, window or Window(0, 0, frames))


def made_up_dataset(folder, clips=60, seed=0):
    """Two speakers read each sentence, in random codes."""
    rng = np.random.default_rng(seed)
    folder.mkdir()
    with (folder / "clips.jsonl").open("w") as manifest:
        for number in range(clips):
            text = " ".join(rng.choice(WORDS, 4))
            for speaker in ("anna", "ben"):
                codes = rng.integers(2048, size=(rng.integers(12, 20), 3)).tolist()
                clip = {
                    "id": f"{speaker}{number}",
                    "text": text,
                    "speaker": speaker,
                    "codes": codes,
                }
                print(json.dumps(clip), file=manifest)
    timbrel.prepare(
        folder / "clips.jsonl",
        folder / "packed",
        codec="kyutai/mimi",
        language="en",
        traits="pitch=0",
    )
    return folder / "packed"
