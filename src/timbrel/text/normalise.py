"""Written text to the form the model reads, the same for training and synthesis."""

import re
import unicodedata

from timbrel.text.english import read_english

_PLAIN_FORMS = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u2039\u203a", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb", '"'),
        **dict.fromkeys("\u300c\u300d\u300e\u300f", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2212", "-"),
        **dict.fromkeys("\u2013\u2014\u2015\u2e3a\u2e3b", " - "),
        "\u2026": "...",
    }
)
# Before an amount an en dash marks a range or a sign, not a pause.
_EN_DASH_BEFORE_AMOUNT = re.compile("\u2013(?=[0-9$€£¥])")
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_JOINERS = "\u200c\u200d"
# Arabic to Sinhala, Myanmar, and Khmer with Mongolian: there a joiner is part of the spelling.
_SCRIPTS_WITH_JOINERS = (range(0x0600, 0x0E00), range(0x1000, 0x10A0), range(0x1780, 0x18B0))
_LANGUAGES_WITH_DOTLESS_I = frozenset({"tr", "az"})


def normalise(text: str, language: str) -> str:
    """Return `text` in lower case with plain punctuation, or "" if it has nothing to say.

    `language` is a canonical code. English also has its numbers, symbols and abbreviations
    read out; no other language is ever given words that were not written.
    """
    language = language.partition("-")[0]
    text = _plain_characters(text)
    if language == "en":
        text = read_english(text)
    elif language in _LANGUAGES_WITH_DOTLESS_I:
        text = text.replace("I", "\u0131")
    # str.lower() would leave a combining dot behind the dotted capital I.
    text = " ".join(text.replace("\u0130", "i").lower().split())
    # Some letters have a composed form only in lower case.
    return unicodedata.normalize("NFC", text) if any(map(str.isalnum, text)) else ""


def _plain_characters(text: str) -> str:
    if not text.isprintable():
        text = _drop_invisible(text)
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", _VARIATION_SELECTORS.sub("", text))
    return _EN_DASH_BEFORE_AMOUNT.sub("-", text).translate(_PLAIN_FORMS)


def _drop_invisible(text: str) -> str:
    kept: list[str] = []
    for character in text:
        if character in _JOINERS:
            if kept and _uses_joiners(kept[-1]):
                kept.append(character)
        elif character.isspace() or unicodedata.category(character) not in ("Cc", "Cf", "Cs"):
            kept.append(character)
    return "".join(kept)


def _uses_joiners(character: str) -> bool:
    return any(ord(character) in script for script in _SCRIPTS_WITH_JOINERS)
