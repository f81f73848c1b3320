import copy

import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from timbrel.evaluation.whisper_cpu import arrange_for_cpu


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.03)])
@torch.inference_mode()
def test_the_arranged_model_gives_the_plain_ones_logits(dtype, tolerance):
    torch.manual_seed(0)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    parts = {f"{part}_{n}": size for part in ("encoder", "decoder") for n, size in sizes.items()}
    config = WhisperConfig(d_model=32, max_source_positions=20, init_std=0.2, **parts)
    plain = WhisperForConditionalGeneration(config).eval()
    fast = copy.deepcopy(plain).to(dtype)
    arrange_for_cpu(fast)
    features, ids = torch.randn(3, 80, 40), torch.randint(100, (3, 5))
    wanted = plain(features, decoder_input_ids=ids).logits
    got = fast(features.to(dtype), decoder_input_ids=ids).logits
    assert (got - wanted).norm() / wanted.norm() < tolerance
