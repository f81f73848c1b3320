"""Checking text against the characters that a model was trained on."""

import unicodedata

from timbrel.errors import TimbrelError


def _script(character: str) -> str:
    """Unicode names begin with the script: LATIN, GREEK, CJK, DIGIT and so on."""
    return unicodedata.name(character, "UNNAMED").split()[0]


def fit_to_alphabet(text: str, alphabet: str) -> str:
    """Drop punctuation that the model never saw, and refuse what it could only babble."""
    scripts = {_script(character) for character in alphabet if character.isalnum()}
    replacements = {}
    for character in sorted(set(text) - set(alphabet) - {" "}, key=text.index):
        kind = unicodedata.category(character)[0]
        if kind == "P" and character not in "%‰&@#§":
            replacements[ord(character)] = "" if character in "'" else " "
        elif kind == "M" or (kind == "L" and _script(character) in scripts):
            # Without its accent, a new letter is often a known one.
            base = unicodedata.normalize("NFD", character)[0]
            replacements[ord(character)] = base if base in alphabet else character
        elif kind == "L":
            raise TimbrelError(
                f"This model never saw the {_script(character).title()} script ({character!r}); "
                f"it reads {', '.join(sorted(script.title() for script in scripts))}. "
                "Use a model trained on that script."
            )
        else:
            raise TimbrelError(
                f"This model never saw {character!r} and cannot read it. Write it out in words."
            )
    return " ".join(text.translate(replacements).split())
