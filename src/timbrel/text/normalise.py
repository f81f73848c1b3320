"""Written text to the form the model reads, the same for training and synthesis."""

import re
import unicodedata

_TITLES = {"mr": "mister", "mrs": "missus", "dr": "doctor", "st": "saint"}


def normalise(text: str, language: str) -> str:
    """Return `text` in lower case with plain punctuation."""
    text = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'")
    if language.partition("-")[0] != "en":
        return " ".join(text.split())
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    text = re.sub(r"\b(mrs?|dr|st)\b\.?", lambda match: _TITLES[match[1]] + " ", text)
    text = re.sub(r"--+| - |[\u2013\u2014:;()\[\]]", ",", text)
    text = re.sub(r"[^\w',.?!]|_|(?<![a-z])'|'(?![a-z])", " ", text)
    text = re.sub(r"[,.?!][ ,.?!]*", lambda match: f"{(match[0].strip(' ,') or ',')[0]} ", text)
    return re.sub(r" (?=[,.?!])", "", " ".join(text.split())).lstrip(",.?! ")
