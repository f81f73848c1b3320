"""E-mail addresses, web addresses and file names."""

import re

from timbrel.text.english.context import Match, rewrite
from timbrel.text.english.initialisms import spell

_SEPARATORS = {
    ".": "dot", "@": "at", "/": "slash", "-": "dash", "_": "underscore", ":": "colon",
    "+": "plus", "?": "question mark", "=": "equals", "&": "and", "#": "hash", "%": "percent",
    "~": "tilde",
}  # fmt: skip
# Without a scheme or "www" only these endings count, since "done.Next" is a missing space.
_ENDINGS = (
    "com|org|net|edu|gov|io|ai|dev|app|info|co|uk|de|fr|eu|ca|au|tv"
    "|txt|pdf|csv|json|yaml|html|md|py|js|wav|mp3|png|jpg|zip|exe"
)
_SPELLED = frozenset({"a", "ai", "au", "ca", "de", "fr", "io", "py", "us"})

_TAIL = r"[\w./:+?=&#%~@-]*[\w/]"
# The look-behinds allow one attempt for each run of address characters.
_ADDRESS = re.compile(
    r"(?<![\w.+%-])[\w.+%-]+@[\w-]+(?:\.[\w-]+)+"
    rf"|(?<![a-z])(?:(?:https?|ftp)://|www\.){_TAIL}"
    rf"|(?<![\w.-])(?:[\w-]+\.)+(?-i:{_ENDINGS}|{_ENDINGS.upper()})(?![a-z\d])"
    rf"(?::\d+)?(?:/(?:{_TAIL})?)?",
    re.ASCII | re.IGNORECASE,
)
_PIECE = re.compile("[a-z]+|[0-9]+|.")


def read_addresses(text: str) -> str:
    return rewrite(_ADDRESS, _read, text)


def _read(match: Match) -> str:
    address = match[0].lower().strip("_").removesuffix("/")  # outer underscores are markdown
    return " ".join(map(_read_piece, _PIECE.findall(address)))


def _read_piece(piece: str) -> str:
    if piece.isdigit():
        # Imported here because most addresses have no digits.
        from timbrel.text.english.number_words import digit_by_digit

        return digit_by_digit(piece)
    return spell(piece) if piece in _SPELLED else _SEPARATORS.get(piece, piece)
