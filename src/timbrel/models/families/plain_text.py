"""The published tokenizers, made to read all text as text: no spelling gives a control token."""

import re
from pathlib import Path

from tokenizers import AddedToken, Tokenizer

from timbrel.errors import TimbrelError

TOKENIZER_FILE, PIECES_FILE = "tokenizer.json", "tokenizer.model"
MARKER = re.compile(r"<.+>")


def read_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise _unreadable(path, error) from None


class PlainText:
    def __init__(self, tokenizer: Tokenizer) -> None:
        """`tokenizer` is changed, so that it reads its markers as ordinary text."""
        self._tokenizer = tokenizer
        # Qwen does not call all its markers special, not even the one that is MOSS's delay slot.
        added = (token.content for token in tokenizer.get_added_tokens_decoder().values())
        markers = [AddedToken(text, special=True) for text in added if text.startswith("<")]
        tokenizer.add_special_tokens(markers)
        tokenizer.encode_special_tokens = True
        tokenizer.no_padding()
        tokenizer.no_truncation()

    def __call__(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(_checked(text), add_special_tokens=False).ids
        return ids

    def marker(self, spelling: str) -> int:
        if (number := self._tokenizer.token_to_id(spelling)) is None:
            raise TimbrelError(f"The model's {TOKENIZER_FILE} has no {spelling}. Copy it again.")
        return int(number)


class SentencePieces:
    def __init__(self, path: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        try:
            self._pieces = SentencePieceProcessor(model_file=str(path))
        except (OSError, RuntimeError) as error:
            raise _unreadable(path, error) from None

    def template(self, text: str) -> list[int]:
        """For our own strings, whose markers are meant."""
        ids: list[int] = self._pieces.encode(text)
        return ids

    def __call__(self, text: str) -> list[int]:
        """SentencePiece cannot be told to skip its markers, so each is read again in two parts."""
        pieces, ids = self._pieces, []
        for number in self.template(_checked(text)):
            spelling = pieces.id_to_piece(number)
            if MARKER.fullmatch(spelling) and not (
                pieces.is_byte(number) or pieces.is_unknown(number)
            ):
                ids += self.template(spelling[0]) + self.template(spelling[1:])
            else:
                ids.append(number)
        return ids


def _checked(text: str) -> str:
    try:
        text.encode()
    except UnicodeError as error:
        raise TimbrelError(f"A message holds a character that is not text ({error}).") from None
    return text


def _unreadable(path: Path, error: Exception) -> TimbrelError:
    return TimbrelError(f"{path} cannot be read ({error}). Copy or download it again.")
