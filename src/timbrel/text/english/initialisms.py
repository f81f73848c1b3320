"""Which words are spelled letter by letter. Capitals alone never decide it: they may be shouted."""

import re

from timbrel.text.english.abbreviations import expand_abbreviations
from timbrel.text.english.context import Match, full_stop, word_after, word_before, word_set

# No English word is written like these, so they are spelled whatever their case.
_INITIALISMS = word_set(
    """abc aclu adhd afl ai aka amd aol api asap atm atp atv aws bce byu ceo cfo cia cio cli cmu
    cpa cpi cpu cto diy dna doj dui edu eeg ekg ecg epa espn eu faa faq fbi fda fyi gpa gpu hbo hiv
    ibm icu ide ios iou ip ipo iq irs isbn isp lapd mba mri naacp nba ncaa nda ngo nih nsa nyc nypd
    nyse nyu ocd oecd oem pga rca rna suv tba uae ucla uefi ufo ui uk uri url usa usb usc usd usda
    usps uss ussr utc utf uv ux vip xyz"""
)
# Also words or names, so they are spelled only as capitals among ordinary words.
_CAPITALS_ONLY = word_set(
    "abs ac ap ar ba ca ce ea est eta ev ic id io ira iso iv la mit ms oj os pe roi sos un ups va"
)
# Common words: the word before or after must show that the letters are meant.
_NEIGHBOURS = {
    "us": (
        word_set("the a"),
        word_set("army navy government president economy citizen citizens dollar dollars senate "
                 "congress military state states officials troops market"),
    ),
    "it": (word_set(""), word_set("department team staff industry manager support services")),
    "who": (word_set("the"), word_set("")),
}  # fmt: skip
# Words that the tests of pronounceability below would take for letters.
_UNUSUAL_WORDS = word_set("ms nth cwm ohm ohms oh ah eh uh huh ugh argh aargh oops okay")
_INTERJECTION = re.compile(r"h+m+|mm+|m+hm+|s+h+|ps+t|[bg]rr+|pf+t?|tsks?|zzz+|hm+ph|s{3,}")
_VOWEL = re.compile("[aeiouy]")
# The consonants that can open and close an English word.
_PRONOUNCEABLE = (
    r"(?:[^aeiouy]|[bcfgkps]l|[bcdfgkptw]r|[cgkprstwz]h|s[cfkmnpqtvw]|[dgkt]w|[gkp]n|p[fs]|ts|cz"
    r"|s[chpt]r|spl|sph|thr|thw|chr|chl|phl|phr|sch[lmnrw]?|mc.{0,2}|ll|dj|vl)?"
    r"(?:[aeiouy].*)?[aeiouy]"
    r"(?:[whlr]?l?(?:[^aeiouy]|(?P<double>.)(?P=double)|[cgpst]h|ght|ck|[cfpsx]t|s[ckmp]|tch|[tn]z"
    r"|m[bnp]|mph|mpt|n[cdgktx]|nch|nct|gn|gm|thm|dst|[dfnpx]th|[mn]g?th|[bz]t|cht))?s?"
)
# A letter after one of these is a label, not an article or an initial.
_LABELS = word_set(
    """an plan vitamin grade type class option letter section exhibit appendix group model series
    part point figure table team hepatitis gate row size level category"""
)
_LATIN_PHRASES = {"eg": "for example", "ie": "that is"}

_WORD = re.compile(r"([A-Za-z]+)((?:'[A-Za-z]+)*)")
_TRAILING_CAPITALS = re.compile(r"([A-Za-z]*[a-z]{2})([A-Z]{2,})")
_DOTTED = re.compile(
    r"(?<![A-Za-z.])(?<![A-Za-z]')"
    r"(?:(?:[Pp][Hh]|[A-Za-z])(?:\.[A-Za-z](?![A-Za-z]))+\.?|[A-Z]\.(?= [A-Za-z]))"
)
_DOTTED_HINT = re.compile(r"\.[ A-Za-z]")


def spell(letters: str) -> str:
    """Letters as the dictionary names them; "a" there is the article."""
    return " ".join("ay" if letter == "a" else letter for letter in letters.lower())


def spell_dotted_letters(text: str) -> str:
    """Read "U.S.A.", "e.g." and the initials of names, whose dots are not pauses."""
    return _DOTTED.sub(_read_dotted, text) if _DOTTED_HINT.search(text) else text


def spell_initialisms(text: str) -> str:
    return _WORD.sub(_read_word, text)


def _read_dotted(match: Match) -> str:
    letters = match[0].replace(".", "").lower()
    if letters in _LATIN_PHRASES:
        return _LATIN_PHRASES[letters]
    if len(letters) == 1:
        is_pronoun = letters == "i" and len(word_after(match)) > 1
        if is_pronoun or word_before(match).lower() in _LABELS:
            return match[0]
    return ("okay" if letters == "ok" else spell(letters)) + full_stop(match)


def _read_word(match: Match) -> str:
    word, ending = match.groups()
    if len(word) == 1:
        return "ay" if match[0] == "A" and _is_letter_a(match) else match[0]
    if ending.lower() not in ("", "'s"):
        return match[0]
    if word.islower() and word not in _INITIALISMS and _VOWEL.search(word):
        return match[0]
    if len(word) > 2 and word.endswith("s") and word[:-1].isupper():
        word, ending = word[:-1], "'s"
    if _is_initialism(word, match):
        return _spell_with_ending(word, ending)
    compound = _TRAILING_CAPITALS.fullmatch(word)
    if compound and _is_initialism(compound[2], match):  # ChatGPT, but not MacDONALD
        head = spell_initialisms(expand_abbreviations(compound[1]).lower())
        return f"{head} {_spell_with_ending(compound[2], ending)}"
    # What looked like a plural may be an initialism as a whole: "IOs".
    return _spell_with_ending(match[1], match[2]) if _is_always_spelled(match[1]) else match[0]


def _spell_with_ending(letters: str, ending: str) -> str:
    # The dictionary has "a's", already with the letter's sound.
    return f"{spell(letters[:-1])} {letters[-1]}{ending}" if ending else spell(letters)


def _is_letter_a(match: Match) -> bool:
    label = word_before(match)
    return label.lower() in _LABELS and not (label.isupper() and word_after(match))


def _is_always_spelled(word: str) -> bool:
    word = word.lower()
    if word in _INITIALISMS:
        return True
    return not (_VOWEL.search(word) or word in _UNUSUAL_WORDS or _INTERJECTION.fullmatch(word))


def _is_initialism(word: str, match: Match) -> bool:
    if _is_always_spelled(word):
        return True
    if not word.isupper():
        return False
    word, before, after = word.lower(), word_before(match), word_after(match)
    is_shouted = any(len(neighbour) > 1 and neighbour.isupper() for neighbour in (before, after))
    if word in _NEIGHBOURS:
        words_before, words_after = _NEIGHBOURS[word]
        if word == "us" and before.lower() == "the":
            return True
        return not is_shouted and (before.lower() in words_before or after.lower() in words_after)
    if is_shouted:
        return False
    if word in _CAPITALS_ONLY:
        return True
    if len(word) > 5 or word in _UNUSUAL_WORDS or _INTERJECTION.fullmatch(word):
        return False
    return not re.fullmatch(_PRONOUNCEABLE, word)
