import pytest

from timbrel.errors import TimbrelError
from timbrel.text.languages import canonical_language

SPELLINGS = {
    "en": ["en", "EN", "en_US", "en-us", "en-GB", "English", "eng", " english\n"],
    "de": ["German", "deu", "ger", "de-CH"],
    "el": ["Greek", "ell"],
    "es": ["es-419", "Spanish"],
    "zh": ["zh-Hans-CN", "Mandarin", "cmn"],
    "und": ["und", "unknown"],
    "haw": ["HAW", "haw-US"],
    "klingon": ["Klingon"],
    "scottish gaelic": ["Scottish  Gaelic"],
    "māori": ["Māori"],
}


@pytest.mark.parametrize(
    ("name", "code"), [(name, code) for code, names in SPELLINGS.items() for name in names]
)
def test_spellings_of_a_language_share_one_stable_code(name, code):
    assert canonical_language(name) == code
    assert canonical_language(code) == code


@pytest.mark.parametrize("name", ["", "  ", "e", "42", "en-", "en/us", "en,de", "<en>"])
def test_malformed_language_says_what_to_give_instead(name):
    with pytest.raises(TimbrelError, match="Give a code such as 'en'"):
        canonical_language(name)
