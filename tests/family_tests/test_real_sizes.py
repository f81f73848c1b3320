"""The tensors that the real configs build, on the meta device."""

import pytest
import torch
import transformers
from real_configs import MIXERS, REAL_LFM3, REAL_NANO, REAL_QWEN
from tiny_models import DELAY, published_shapes

from timbrel.models.adapter import add_lora
from timbrel.models.families.catalogue import read_family
from timbrel.training.tune_config import read_tuning_config


def shapes(tensors, prefix=""):
    return {prefix + name: list(tensor.shape) for name, tensor in tensors.items()}


def count(tensors, *starts):
    return sum(tensor.numel() for name, tensor in tensors.items() if name.startswith(starts))


def lfm3_stack(kinds, width, mlp, heads, head_width, norms):
    linear = {"w1": [mlp, width], "w2": [width, mlp], "w3": [mlp, width]}
    layer = {f"feed_forward.{n}": s for n, s in linear.items()} | dict.fromkeys(norms, (width,))
    conv = {"conv": [width, 1, 7], "in_proj": [3 * width, width], "out_proj": [width, width]}
    attention = {"gate_proj": [heads, width], "q_norm": [head_width], "k_norm": [head_width]}
    attention |= {f"{x}_proj": [width // 4 if x in "kv" else width, width] for x in "qkvo"}
    stack = {"embedding_norm": [width]}
    for at, kind in enumerate(kinds):
        scope, mixer = ("conv", conv) if kind == "conv" else ("self_attn", attention)
        parts = layer | {f"{scope}.{name}": shape for name, shape in mixer.items()}
        stack |= {f"layers.{at}.{name}": list(shape) for name, shape in parts.items()}
    return stack


def lfm3_header():
    """The published safetensors header, folded up, without speech input and repeated tensors."""
    norms = ["operator_norm", "ffn_norm"]
    text = lfm3_stack(MIXERS, 2048, 7680, 16, 128, [*norms, *(f"post_{n}" for n in norms)])
    depth = lfm3_stack(["attention"] * 3, 1024, 2816, 32, 32, norms)
    weights = {
        "lfm.model.embed_tokens": [128_000, 2048],
        "codebook_embedding": [24204, 2048],
        "depth_linear": [12288, 2048],
        **{f"lfm.model.{name}": shape for name, shape in text.items()},
        **{f"depthformer.model.{name}": shape for name, shape in depth.items()},
        **{f"depth_embeddings.{k}.embedding": [2017, 1024] for k in range(12)},
        **{f"depth_embeddings.{k}.embedding_norm": [1024] for k in range(12)},
    }
    others = {"depth_linear.bias": [12288], "mask_embedding": [1024]}
    return {f"{name}.weight": shape for name, shape in weights.items()} | others


def test_lfm3_has_the_published_tensors_in_either_spelling_of_its_config(tmp_path):
    ours = published_shapes(tmp_path, REAL_LFM3)
    assert shapes(ours) == lfm3_header()
    assert (count(ours, "lfm."), count(ours, "depth", "mask")) == (1_728_801_536, 83_898_560)
    nested = {"text_config": REAL_LFM3["lfm"], "depth_config": REAL_LFM3["depthformer"]}
    nested |= {"model_type": "lfm3_audio", "num_codebooks": 12, "maskgit_schedule": [4, 4, 4]}
    nested |= {"text_loss_weight": 1.0, "audio_eos_code": 2016}
    assert shapes(published_shapes(tmp_path, nested)) == shapes(ours)


def test_lfm3s_default_adapter_is_the_published_recipes(tmp_path):
    published_shapes(tmp_path, REAL_LFM3)
    family = read_family(tmp_path)
    recipe, _ = read_tuning_config(None, {}, family)
    with torch.device("meta"):
        network = family.build().requires_grad_(False)
        add_lora(network, lora := recipe.lora(family.lora_scope), family.paths)
    trained = [p.numel() for p in network.parameters() if p.requires_grad]
    assert (len(trained) / 2, sum(trained)) == (163, 16_977_920)
    assert (lora.lora_alpha, lora.lora_dropout, recipe.learning_rate) == (32, 0.05, 2e-4)
    assert recipe.count_steps(frames=99_999, clips=1200) == 300


def test_csm_has_the_tensors_of_transformers(tmp_path):
    with torch.device("meta"):
        theirs = transformers.CsmForConditionalGeneration(transformers.CsmConfig()).state_dict()
    repeated = ("codec_model.", "depth_decoder.model.embed_tokens.")
    wanted = {
        name: shape for name, shape in shapes(theirs).items() if not name.startswith(repeated)
    }
    assert shapes(published_shapes(tmp_path, {"model_type": "csm"})) == wanted


def test_moss_tts_has_the_tensors_of_its_code(tmp_path):
    with torch.device("meta"):
        qwen = transformers.Qwen3Model(transformers.Qwen3Config(**REAL_QWEN)).state_dict()
    wanted = shapes(qwen, "language_model.") | {"lm_heads.0.weight": [155_648, 4096]}
    for k in range(32):
        wanted[f"emb_ext.{k}.weight"] = wanted[f"lm_heads.{k + 1}.weight"] = [1025, 4096]
    config = DELAY | {"n_vq": 32, "language_config": REAL_QWEN}
    assert shapes(published_shapes(tmp_path, config)) == wanted


def test_nano_has_the_published_size(tmp_path):
    ours = published_shapes(tmp_path, REAL_NANO)
    assert len(ours) + 17 == 194  # with the tied heads
    assert count(ours, "") == pytest.approx(117e6, abs=0.5e6)
