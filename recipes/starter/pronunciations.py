"""The starter's pronouncing dictionary: CMUdict, with the likelier reading of some words first."""

from pathlib import Path

LIKELIER = {
    "wind": "W IH1 N D",
    "winds": "W IH1 N D Z",
    "live": "L IH1 V",
    "read": "R IY1 D",
    "lead": "L IY1 D",
    "leads": "L IY1 D Z",
    "use": "Y UW1 Z",
    "tears": "T IH1 R Z",
    "wound": "W UW1 N D",
    "sow": "S OW1",
    "bass": "B EY1 S",
    "dove": "D AH1 V",
    "a's": "EY1 Z",
    "ms": "M IH1 Z",
    "ay": "EY1",
    "timbrel": "T IH1 M B R AH0 L",
}


def write_lexicon(cmudict: Path, output: Path) -> None:
    first = "".join(f"{word} {phonemes}\n" for word, phonemes in LIKELIER.items())
    output.write_text(first + cmudict.read_text("utf-8"), "utf-8")
