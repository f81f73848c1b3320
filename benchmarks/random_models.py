"""Published models with seeded random weights, in their publishers' layouts. Nothing is downloaded.

    python benchmarks/random_models.py csm-250m FOLDER [--tiny]

| Name | Parameters without the codec | Codec |
|---|---|---|
| csm-250m | 254 M | Mimi |
| csm-1b | 1.55 B | Mimi |
| lfm3-2b | 1.9 B, without its speech encoder | Liquid's |
| moss-8b | 8.5 B | MOSS-Audio-Tokenizer, 1.8 B |
| nano | 117 M | MOSS-Audio-Tokenizer-Nano |

csm-250m is CSM-1B with every width at 3/8 and 32,000 text ids: a backbone of 16 layers of 768
(137 M), a depth decoder of 4 layers of 384 (16 M), 32 codebooks' tables (50 M) and heads (26 M),
and the text table (25 M).

Weights are bfloat16. The tokenizers are stand-ins with about one id for each letter, so prompts are
longer than real ones. Only moss-8b stops by itself; `held_job` fixes the length for any model.
"""

import argparse
import dataclasses
import functools
import math
import sys
import zlib
from pathlib import Path

import torch

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path += [str(TESTS), str(TESTS / "family_tests")]

import tiny_codecs  # noqa: E402
import tiny_models  # noqa: E402
from real_configs import REAL_LFM3, REAL_NANO, REAL_QWEN, sizes  # noqa: E402
from tiny_codecs import moss_config, moss_shapes, write_checkpoint  # noqa: E402
from tiny_models import published_shapes, write_tokenizer  # noqa: E402

POOL = 4_000_037  # random numbers; a prime, so that no two rows of a matrix are alike
SHARD_WEIGHTS = 2.5e9
FRAME_TABLE = "backbone_model.embed_tokens.embed_audio_tokens.weight"


def _csm(backbone: dict, depth: dict, vocabulary: int) -> dict:
    def rotation(rows: int) -> dict:
        return {"rope_scaling": tiny_models.LLAMA3 | {"original_max_position_embeddings": rows}}

    markers = {name: value for name, value in tiny_models.CSM.items() if name.endswith("_id")}
    depth = depth | rotation(16) | {"backbone_hidden_size": backbone["hidden_size"]}
    others = {"model_type": "csm", "text_vocab_size": vocabulary, "depth_decoder_config": depth}
    return backbone | rotation(1024) | markers | others


CSM_250M = _csm(sizes(768, 3072, 16, 12, 3, 64), sizes(384, 3072, 4, 4, 1, 96), 32_000)
CSM_1B = _csm(sizes(2048, 8192, 16, 32, 8, 64), sizes(1024, 8192, 4, 8, 2, 128), 128_256)
LFM3_2B = REAL_LFM3 | {"audio_start_token_id": tiny_models.LFM3["audio_start_token_id"]}
MOSS_8B = tiny_models.DELAY | {"n_vq": 32, "language_config": REAL_QWEN | {"rope_theta": 1e6}}
LIQUID = tiny_codecs.LIQUID | {"encoder_dim": 512, "encoder_conv_dim": 256, "quantizer_dim": 256}
MOSS_STAGES = [(768, 12, 384, None)] * 2 + [(768, 12, 640, None), (1280, 32, 768, None)]
MOSS_CODEC = moss_config(1, [240, 2, 2, 2], MOSS_STAGES, 32, 512, 64)
NANO_STAGES = [(256, 4, 384, 4), (256, 2, 384, 6), (256, 2, 384, 8), (256, 4, 192, 10)]
NANO_CODEC = moss_config(2, [240, 2, 2, 2, 4], NANO_STAGES, 16, 512, 64)


@functools.cache
def _pool(fan_in: int) -> torch.Tensor:
    numbers = torch.randn(POOL, generator=torch.Generator().manual_seed(0))
    return (numbers / math.sqrt(fan_in)).bfloat16()


def _weight(name: str, shape: torch.Size) -> torch.Tensor:
    """Copied from a pool, from a place that its name decides: drawing billions takes minutes."""
    is_matrix = len(shape) > 1
    fan_in = shape[1] if "codebooks_head" in name else math.prod(shape[1:])
    pool, start = _pool(fan_in if is_matrix else 100), zlib.crc32(name.encode()) % POOL
    parts = [pool[start : start + shape.numel()]]
    rounds, rest = divmod(shape.numel() - len(parts[0]), POOL)
    values = torch.cat([*parts, *[pool] * rounds, pool[:rest]]).view(shape)
    return values if is_matrix or name.endswith("bias") else values + 1


def _weights(shapes: dict) -> dict:
    return {name: _weight(name, tensor.shape) for name, tensor in shapes.items()}


def _save(folder: Path, config: dict, tensors: dict) -> None:
    shards = math.ceil(sum(tensor.numel() for tensor in tensors.values()) / SHARD_WEIGHTS)
    write_checkpoint(folder, config, tensors, shards if shards > 1 else 0)


def _write_csm(config: dict, folder: Path) -> None:
    tensors = _weights(published_shapes(folder, config))
    tensors["depth_decoder.model.embed_tokens.weight"] = tensors[FRAME_TABLE].clone()
    # As in a trained model, the logits that are no code of the codec never win.
    tensors["lm_head.weight"][2048:] = 0
    tensors["depth_decoder.codebooks_head.weight"][..., 2048:] = 0
    codec = tiny_codecs.mimi_tensors("codec_model.", {})  # the defaults are the real sizes
    _save(folder, config, tensors | {name: tensor.bfloat16() for name, tensor in codec.items()})
    write_tokenizer(folder, tiny_models.CSM_MARKERS)


def _write_lfm3(folder: Path) -> None:
    tensors = _weights(published_shapes(folder, LFM3_2B))
    for k in range(12):
        tensors[f"depth_embeddings.{k}.embedding.weight"][-1] = 0  # the end is never in the top k
    _save(folder, LFM3_2B, tensors)
    write_tokenizer(folder, tiny_models.LFM3_MARKERS)
    tiny_codecs.write_liquid(folder / "audio_tokenizer", LIQUID)


def _write_moss(folder: Path) -> None:
    _save(folder, MOSS_8B, _weights(published_shapes(folder, MOSS_8B)))
    write_tokenizer(folder, tiny_models.DELAY_MARKERS.values())
    codec = MOSS_CODEC | {"model_type": "speech_tokenizer"}
    _save(folder / "audio_tokenizer", codec, _weights(moss_shapes(codec)))


def _write_nano(folder: Path) -> None:
    tiny_models.save_nano(folder, _weights(published_shapes(folder, REAL_NANO)), patience=12)
    _save(folder / "audio_tokenizer", NANO_CODEC, _weights(moss_shapes(NANO_CODEC)))


WRITERS = {  # at the real size, and tiny
    "csm-250m": (functools.partial(_write_csm, CSM_250M), tiny_models.write_csm),
    "csm-1b": (functools.partial(_write_csm, CSM_1B), tiny_models.write_csm),
    "lfm3-2b": (_write_lfm3, tiny_models.write_lfm3),
    "moss-8b": (_write_moss, tiny_models.write_delay),
    "nano": (_write_nano, tiny_models.write_nano),
}


def write(name: str, folder: str | Path, tiny: bool = False) -> Path:
    """Fill `folder` with the model and its codec. `tiny` gives the tests' model of that family,
    which is float32 and may stop by itself."""
    WRITERS[name][tiny](Path(folder))
    return Path(folder)


def held_job(tts, text: str, frames: int, seed: int = 0):
    """The first piece of `text` as a job for `tts.engine.generate`, of exactly `frames` frames."""
    job = tts.plan(text, seed=seed).pieces[0].job()
    return dataclasses.replace(job, min_frames=frames, max_frames=frames)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=WRITERS)
    parser.add_argument("folder")
    parser.add_argument("--tiny", action="store_true")
    write(**vars(parser.parse_args()))
