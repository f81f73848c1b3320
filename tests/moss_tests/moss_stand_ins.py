"""The tokenizer that the cases file describes, and a model folder around it."""

import json
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models

CASES = json.loads((Path(__file__).parents[1] / "data" / "moss-processor-cases.json").read_bytes())
CONFIG, RULES = CASES["config"], CASES["tokenizer"]


def stand_in_tokenizer():
    """As in Qwen's, the marker that serves as the delay slot is not called special."""
    vocabulary = {f"<0x{byte:02X}>": RULES["byte_offset"] + byte for byte in range(256)}
    added = RULES["word_tokens"] | RULES["special_tokens"]
    tokenizer = Tokenizer(models.BPE(vocabulary | added, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    for text, number in added.items():
        ordinary = number == CONFIG["audio_assistant_delay_slot_token_id"]
        special = text in RULES["special_tokens"] and not ordinary
        tokenizer.add_tokens([AddedToken(text, special=special, normalized=False)])
    return tokenizer


def write_processor_files(folder, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "moss_tts_delay"} | config))
    stand_in_tokenizer().save(str(folder / "tokenizer.json"))
    return folder
