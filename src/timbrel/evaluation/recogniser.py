"""Speech to text, with Whisper."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor

from timbrel.audio.signal import Samples
from timbrel.errors import TimbrelError
from timbrel.evaluation.whisper_cpu import arrange_for_cpu
from timbrel.extras import require
from timbrel.nn.devices import choose_device, fast_dtype

DEFAULT_RECOGNISER = "openai/whisper-small"
SAMPLE_RATE = 16_000
WINDOW_SECONDS = 30
# Far above any real rate of speech. Without a cap, one looping clip holds up its whole batch.
_TOKENS_PER_SECOND, _MOST_TOKENS = 30, 440
_LOST_WORD = 6.0  # nats; a word can be no more than lost
_UNSPACED_LANGUAGES = ("ja", "km", "lo", "my", "th", "yue", "zh")
_FILES = (
    *("config.json", "generation_config.json", "model.safetensors"),
    *("preprocessor_config.json", "tokenizer.json", "normalizer.json"),
)


class Recogniser:
    """`name` is a Whisper model on the Hugging Face hub, or a folder."""

    def __init__(
        self, name: str = DEFAULT_RECOGNISER, device: str | None = None, batch_size: int = 8
    ) -> None:
        transformers = require("transformers", "data", "Recognising speech")
        self.name, self.batch_size = name, batch_size
        self._device = choose_device(device)
        self._dtype = fast_dtype(self._device)
        try:
            here = _is_here(name)
            self._processor = transformers.WhisperProcessor.from_pretrained(
                name, local_files_only=here
            )
            self._model = transformers.WhisperForConditionalGeneration.from_pretrained(
                name, dtype=self._dtype, use_safetensors=True, local_files_only=here
            ).to(self._device)
        except (OSError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise TimbrelError(
                f"The recogniser {name} could not be loaded ({reason}). "
                f"Name a Whisper model, such as {DEFAULT_RECOGNISER}."
            ) from None
        if self._device.type == "cpu":
            arrange_for_cpu(self._model)
        tokens = getattr(self._model.generation_config, "lang_to_id", None) or {}
        self._languages: dict[int, str] = {id_: token.strip("<|>") for token, id_ in tokens.items()}

    def transcribe(self, clips: Sequence[Samples], language: str | None = None) -> list[str]:
        """The text of each mono 16 kHz clip. A `language` of None or "und" is detected."""
        options = self._language_options(language)
        window = WINDOW_SECONDS * SAMPLE_RATE
        # Clips of like length finish together.
        order = sorted(range(len(clips)), key=lambda number: len(clips[number]))
        short = [number for number in order if 0 < len(clips[number]) <= window]
        texts = [""] * len(clips)
        for start in range(0, len(short), self.batch_size):
            batch = short[start : start + self.batch_size]
            seconds = len(clips[batch[-1]]) / SAMPLE_RATE
            most = min(_MOST_TOKENS, 16 + int(seconds * _TOKENS_PER_SECOND))
            features = self._features([clips[number] for number in batch])
            heard = self._generate(features, max_new_tokens=most, **options)
            for number, text in zip(batch, heard, strict=True):
                texts[number] = text
        for number in order:
            if len(clips[number]) > window:
                features = self._features([clips[number]], truncation=False, padding="longest")
                texts[number] = self._generate(features, return_timestamps=True, **options)[0]
        return texts

    @torch.inference_mode()
    def surprise(self, clips: Sequence[Samples], texts: Sequence[str]) -> float:
        """Nats a token that the true English `texts` cost, once `clips` have been heard.

        It rises with the word error rate, but is steadier and far cheaper, as clips share windows.
        """
        windows: list[list[tuple[Samples, str]]] = []
        room = 0
        for clip, text in zip(clips, texts, strict=True):
            padded = np.pad(clip, (0, SAMPLE_RATE // 4))
            if (room := room - len(padded)) < 0:
                windows.append([])
                room = WINDOW_SECONDS * SAMPLE_RATE - len(padded)
            windows[-1].append((padded, text))
        tokenizer, costs = self._processor.tokenizer, []
        tokenizer.set_prefix_tokens(**self._language_options("en"), predict_timestamps=False)
        for window in windows:
            ids = tokenizer("".join(f" {text}" for _, text in window)).input_ids
            given = torch.tensor([ids], device=self._device)
            features = self._features([np.concatenate([clip for clip, _ in window])])
            logits = self._model(features, decoder_input_ids=given[:, :-1]).logits[0].float()
            each = torch.nn.functional.cross_entropy(logits, given[0, 1:], reduction="none")
            in_words = [tokenizer.decode([id_]).strip().isalpha() for id_ in ids[1:]]
            costs += each[in_words].clamp(max=_LOST_WORD).tolist()
        return float(np.mean(costs))

    @torch.inference_mode()
    def detect_language(self, clips: Sequence[Samples]) -> list[str]:
        """The code of the language that each clip is most likely in."""
        if not self._languages:
            return ["en"] * len(clips)
        ids = self._model.detect_language(self._features(clips))
        return [self._languages[id_] for id_ in ids.tolist()]

    def knows(self, language: str) -> bool:
        return language in (self._languages.values() or ["en"])

    def normaliser(self, language: str) -> Callable[[str], str]:
        """Whisper's own, so that "50" equals "fifty". Unspaced letters each count as a word."""
        tokenizer = self._processor.tokenizer
        if language in _UNSPACED_LANGUAGES:
            return lambda text: " ".join("".join(tokenizer.basic_normalize(text).split()))
        normalise: Callable[[str], str] = (
            tokenizer.normalize if language == "en" else tokenizer.basic_normalize
        )
        return normalise

    def _language_options(self, language: str | None) -> dict[str, str]:
        if language and language != "und" and not self.knows(language):
            raise TimbrelError(f"The recogniser {self.name} does not know the language {language}.")
        if not self._languages:  # English-only models take no task or language.
            return {}
        if language is None or language == "und":
            return {"task": "transcribe"}
        return {"task": "transcribe", "language": language}

    def _features(self, clips: Sequence[Samples], **options: object) -> Tensor:
        features: Tensor = self._processor.feature_extractor(
            list(clips), sampling_rate=SAMPLE_RATE, return_tensors="pt", **options
        ).input_features
        return features.to(self._device, self._dtype)

    @torch.inference_mode()
    def _generate(self, features: Tensor, **options: object) -> list[str]:
        mask = torch.ones_like(features[:, 0], dtype=torch.long)
        ids = self._model.generate(features, attention_mask=mask, **options)
        return [
            text.strip() for text in self._processor.batch_decode(ids, skip_special_tokens=True)
        ]


def _is_here(name: str) -> bool:
    """Whether the hub need not be asked, which takes a request for every file."""
    return Path(name).is_dir() or all(
        isinstance(try_to_load_from_cache(str(name), file), str) for file in _FILES
    )
