"""Whether unlabelled texts are evidently English, so that numbers may be read out in English."""

import re
from dataclasses import dataclass

# Common English words that are not also common in another language.
_ENGLISH = """
the and you your that this with have has had been being were are not they them their there she his
him it its it's what when where which who why how would could should from about into never always
but out our some than then these those very yes hello thank thanks please good don't i'm can't does
did just know like one two three said only other because before after here now today
"""
# Common words of other languages in Latin script that are not English.
_FOREIGN = """
der das und ist nicht ich ein eine sie auf mit dem zu es le les des une est et du je pas que qui
dans el los las una por para del se y il che di non sono della het een niet ik zijn uma não os com
och att det jag är og ikke jeg nie się jest na ve bir bu yang dan ja ei de la en un
"""
_ENGLISH_WORDS, _FOREIGN_WORDS = frozenset(_ENGLISH.split()), frozenset(_FOREIGN.split())


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)?", text.lower().replace("\u2019", "'"))


def looks_foreign(text: str) -> bool:
    words = _words(text)
    signs = sum(word in _FOREIGN_WORDS or not word.isascii() for word in words)
    return _ENGLISH_WORDS.isdisjoint(words) and signs > 0 and signs >= min(2, len(words) / 3)


@dataclass
class EnglishEvidence:
    texts: int = 0
    foreign_texts: int = 0
    words: int = 0
    english_words: int = 0

    def add(self, text: str) -> None:
        words = _words(text)
        self.texts += 1
        self.foreign_texts += looks_foreign(text)
        self.words += len(words)
        self.english_words += sum(word in _ENGLISH_WORDS for word in words)

    @property
    def is_evident(self) -> bool:
        return (
            self.english_words >= max(2, 0.12 * self.words)
            and self.foreign_texts <= 0.02 * self.texts
        )

    def language_of(self, text: str) -> str:
        return "en" if self.is_evident and not looks_foreign(text) else "und"
