"""Roman numerals, where nothing else can be meant."""

import re

from timbrel.text.english.context import Match, word_after, word_before, word_set

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_LABELS = word_set(
    """chapter part volume book act scene section article appendix phase stage class type level
    title episode canto psalm war bowl table figure grade"""
)
_RULERS = word_set(
    """alexander alfonso benedict boniface catherine charles christian clement constantine edward
    elizabeth felipe ferdinand francis frederick george gregory gustav henri henry innocent ivan
    james john leo leopold louis mary napoleon nicholas otto paul peter philip pius
    ramesses richard urban victor wilhelm william"""
)
_ROYAL_TITLES = word_set("king queen pope emperor empress tsar czar kaiser")
# A drip, an editor, names, sizes and kisses: numerals only after a label or a ruler.
_AMBIGUOUS = word_set("IV VI XI XX XXX XL LI LIV LX LV CC CCC CV CI CL CX CLI XC CIV CCI")
_NUMERAL = re.compile(
    r"(?<![A-Za-z'])(?=[IVXLC])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
    r"(?<=[IVXLC])(?![A-Za-z&#+]|'(?![Ss]\b)[A-Za-z]|[-.][A-Za-z])"
)
_TITLE_AND_NAME = re.compile(r"([A-Za-z]+) [A-Za-z]+ $")


def read_roman_numerals(text: str) -> str:
    return _NUMERAL.sub(_read, text)


def _read(match: Match) -> str:
    numeral, before = match[0], word_before(match)
    is_ruler = before.lower() in _RULERS and before[0].isupper()
    if len(numeral) == 1:
        is_numeral = _is_lone_numeral(match, is_ruler=is_ruler)
    else:
        is_numeral = is_ruler or before.lower() in _LABELS or numeral not in _AMBIGUOUS
    if not is_numeral:
        return numeral
    # Imported here because the pronoun "I" brings most texts this far.
    from timbrel.text.english.number_words import cardinal, ordinal

    return f"the {ordinal(_value(numeral))}" if is_ruler else cardinal(_value(numeral))


def _is_lone_numeral(match: Match, *, is_ruler: bool) -> bool:
    before, after = word_before(match), word_after(match)
    if match[0] in "LC" or not (is_ruler or before.lower() in _LABELS):
        return False
    pair = _TITLE_AND_NAME.search(match.string[max(0, match.start() - 30) : match.start()])
    title = pair[1].lower() if pair else ""
    if (is_ruler and title in _ROYAL_TITLES) or (title, before.lower()) == ("world", "war"):
        return True
    if not before[0].isupper():
        return False
    if match[0] == "I":  # usually the pronoun: "the book I read"
        return after.lower() in ("", "s", "of", "is")
    is_middle_initial = is_ruler and match.string.startswith(".", match.end()) and after != ""
    return not is_middle_initial


def _value(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    following = [*values[1:], 0]
    return sum(-a if a < b else a for a, b in zip(values, following, strict=True))
