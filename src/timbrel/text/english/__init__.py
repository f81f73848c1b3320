"""English as it is read aloud: the order in which the rules apply."""

import re

from timbrel.text.english.abbreviations import expand_abbreviations
from timbrel.text.english.folding import fold_characters
from timbrel.text.english.initialisms import spell_dotted_letters, spell_initialisms
from timbrel.text.english.punctuation import drop_markdown, tidy_punctuation
from timbrel.text.english.symbols import read_symbols

_ADDRESS_HINT = re.compile(r"://|\.[A-Za-z]{2}|[wW]\.[A-Za-z0-9]")
_DIGIT = re.compile("[0-9]")
_ROMAN_HINT = re.compile(r"[IVXLC](?![A-Za-z])(?<=[ IVXLC].)")


def read_english(text: str) -> str:
    """Write out everything that is not yet a word. Case is evidence, so the caller lowers it."""
    text = " ".join(drop_markdown(fold_characters(text)).split())
    # Compiling patterns is most of the cost of importing, so rules load when text calls for them.
    if _ADDRESS_HINT.search(text):
        from timbrel.text.english.addresses import read_addresses

        text = read_addresses(text)
    if _DIGIT.search(text):
        from timbrel.text.english.numbers import read_numbers

        text = read_numbers(text)
    if _ROMAN_HINT.search(text):
        from timbrel.text.english.roman import read_roman_numerals

        text = read_roman_numerals(text)
    text = read_symbols(spell_dotted_letters(text))
    # Word rules come last, so that they see the words a second normalisation would see.
    return tidy_punctuation(spell_initialisms(expand_abbreviations(text)))
