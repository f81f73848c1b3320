"""Our one transformer against each published kind, on random weights."""

import json

import pytest
import torch
import transformers
from safetensors.torch import save_file
from seeded_weights import noise, recorded, seeded_like

from timbrel.errors import TimbrelError
from timbrel.nn.loading import load_strictly, read_checkpoint
from timbrel.nn.names import Names
from timbrel.nn.published import lfm3_config, llama_config, moss_gpt2_config, qwen3_config
from timbrel.nn.published_names import LFM3, LLAMA, MOSS_GPT2
from timbrel.nn.state import State
from timbrel.nn.transformer import Transformer

ROWS = noise("rows", 2, 40, 32)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 4,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
STRETCH = {  # two pairs are left alone, one is blended and five are slowed
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 0.125,
    "high_freq_factor": 0.5,
    "original_max_position_embeddings": 32,
}
GPT2 = {"n_embd": 32, "n_layer": 2, "n_head": 4, "position_embedding_type": "rope"}


def built(config):
    with torch.device("meta"):
        return Transformer(config)


def assert_same(reference, config, table, **options):
    tensors = seeded_like(reference.state_dict())
    reference.load_state_dict(tensors)
    load_strictly(ours := built(config), tensors, "test", Names(table | {"embed_tokens": ()}))
    wanted = reference.eval()(inputs_embeds=ROWS, use_cache=False, **options).last_hidden_state
    torch.testing.assert_close(ours(ROWS, State()), wanted, atol=3e-5, rtol=0)


def test_qwen3():
    config = transformers.Qwen3Config(**SIZES, rope_theta=1e6)
    assert_same(transformers.Qwen3Model(config), qwen3_config(config.to_dict(), "test"), LLAMA)


def test_llama_with_stretched_rotation_in_either_spelling():
    older = SIZES | {"rope_theta": 500_000.0, "rope_scaling": STRETCH, "rms_norm_eps": 1e-2}
    config = transformers.LlamaConfig(**json.loads(json.dumps(older)))
    assert llama_config(older, "test") == llama_config(config.to_dict(), "test")
    assert_same(transformers.LlamaModel(config), llama_config(older, "test"), LLAMA)


def test_lfm3_turns_half_its_frequencies_though_its_file_says_default():
    kinds = ["conv", "full_attention", "conv", "sliding_attention"]
    config = transformers.Lfm3Config(**SIZES, layer_types=kinds, sliding_window=9)
    as_published = config.to_dict()
    assert as_published["rope_parameters"]["full_attention"]["rope_type"] == "proportional"
    as_published["rope_parameters"]["full_attention"]["rope_type"] = "default"
    assert_same(transformers.Lfm3Model(config), lfm3_config(as_published, "test"), LFM3)


def test_lfm3s_depth_decoder_sees_both_ways():
    config = transformers.Lfm3Config(
        **SIZES,
        layer_types=["full_attention"] * 4,
        use_sandwich_norm=False,
        rope_parameters={"full_attention": {"rope_type": "default", "rope_theta": 1e6}},
    )
    ours = lfm3_config(config.to_dict() | {"is_causal": False}, "test")
    both_ways = {"attention_mask": {"full_attention": None}, "is_causal": False}
    assert_same(transformers.Lfm3Model(config), ours, LFM3, **both_ways)


def gpt2_tensors():
    model = built(moss_gpt2_config(GPT2, "test"))
    return model, seeded_like(Names(MOSS_GPT2).to_published(model.state_dict()))


def test_nanos_blocks_match_the_recorded_reference():
    model, tensors = gpt2_tensors()
    load_strictly(model, tensors, "test", Names(MOSS_GPT2))
    wanted = recorded("moss_gpt2")["hidden"]
    torch.testing.assert_close(model(ROWS, State()), wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "change",
    [{"hidden_act": "gelu"}, {"rope_scaling": {"rope_type": "yarn"}}, {"use_sliding_window": True}],
)
def test_a_value_that_we_do_not_implement_is_named(change):
    with pytest.raises(TimbrelError, match=f"config.json: {next(iter(change))}"):
        qwen3_config(SIZES | change, "config.json")


def test_names_go_both_ways_and_the_first_spelling_is_written():
    _, tensors = gpt2_tensors()
    names = Names(MOSS_GPT2)
    torch.testing.assert_close(names.to_published(names.to_ours(tensors)), tensors)
    assert names.ours("h.11.attn.c_proj") == ("layers.11.mixer.o_proj",)
    assert names.ours("h.1.ln_10.weight") == ("h.1.ln_10.weight",)
    (gate,) = Names(LFM3).ours("layers.2.self_attn.g_proj.weight")
    assert Names(LFM3).published(gate) == "layers.2.self_attn.gate_proj.weight"
    with pytest.raises(TimbrelError, match="twice"):
        Names({"a": "b"}).to_ours({"a": ROWS, "b": ROWS})


def test_faults_are_named_as_published():
    model, tensors = gpt2_tensors()
    del tensors["h.1.attn.c_attn.bias"]
    tensors |= {"wpe.weight": ROWS, "ln_f.bias": ROWS}
    faults = "missing: h.1.attn.c_attn.bias; unexpected: wpe.weight; wrong shape: ln_f.bias"
    with pytest.raises(TimbrelError, match=faults):
        load_strictly(model, tensors, "test", Names(MOSS_GPT2))


def test_shards_load_in_their_stored_dtype_with_no_copy(tmp_path):
    model, tensors = gpt2_tensors()
    shard_of = {name: f"part{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        part = {name: tensors[name].bfloat16() for name in tensors if shard_of[name] == shard}
        save_file(part, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    stored = read_checkpoint(tmp_path)
    load_strictly(model, stored, tmp_path, Names(MOSS_GPT2))
    key = model.layers[0].mixer.k_proj.weight
    assert key.dtype == torch.bfloat16
    assert key.data_ptr() == stored["h.0.attn.c_attn.weight"][32:].data_ptr()

    (tmp_path / "part1.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(TimbrelError, match=r"lists part1\.safetensors"):
        read_checkpoint(tmp_path)
    (tmp_path / "model.safetensors.index.json").unlink()
    with pytest.raises(TimbrelError, match="pickle"):
        read_checkpoint(tmp_path)
