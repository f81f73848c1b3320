"""One code for each language, however it was written."""

import re

from timbrel.errors import TimbrelError

# The code, then the other ISO 639 codes and the English names that mean it.
_LANGUAGES = """
af afr afrikaans, am amh amharic, ar ara arabic, az aze azerbaijani, be bel belarusian,
bg bul bulgarian, bn ben bengali bangla, bs bos bosnian, ca cat catalan, cs ces cze czech,
cy cym wel welsh, da dan danish, de deu ger german, el ell gre greek, en eng english,
eo epo esperanto, es spa spanish, et est estonian, eu eus baq basque, fa fas per persian farsi,
fi fin finnish, fr fra fre french, ga gle irish, gl glg galician, gu guj gujarati, ha hau hausa,
he heb iw hebrew, hi hin hindi, hr hrv croatian, hu hun hungarian, hy hye arm armenian,
id ind indonesian, is isl ice icelandic, it ita italian, ja jpn japanese, ka kat geo georgian,
kk kaz kazakh, km khm khmer, kn kan kannada, ko kor korean, la lat latin, lt lit lithuanian,
lv lav latvian, mk mkd mac macedonian, ml mal malayalam, mn mon mongolian, mr mar marathi,
ms msa may malay, mt mlt maltese, my mya bur burmese, ne nep nepali, nl nld dut dutch,
no nor nb nob norwegian, pa pan punjabi, pl pol polish, pt por portuguese, ro ron rum romanian,
ru rus russian, si sin sinhala, sk slk slo slovak, sl slv slovenian slovene, sq sqi alb albanian,
sr srp serbian, sv swe swedish, sw swa swahili, ta tam tamil, te tel telugu, th tha thai,
tl tgl fil tagalog filipino, tr tur turkish, uk ukr ukrainian, ur urd urdu, uz uzb uzbek,
vi vie vietnamese, yo yor yoruba, yue cantonese, zh zho chi cmn chinese mandarin, zu zul zulu,
und unknown
"""
_CODES = {alias: row.split()[0] for row in _LANGUAGES.split(",") for alias in row.split()}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{2,8})*")
_NAME = re.compile(r"[^\W\d_]{2,}(?:[ '-][^\W\d_]+)*")


def canonical_language(name: str) -> str:
    """Return the short code for a code, tag or English name: "en_US" and "English" give "en".

    A well-formed code or name that is not known here comes back in lower case, so that a model
    can be trained on any language.
    """
    written = " ".join(name.lower().split())
    if tag := _TAG.fullmatch(written):
        written = tag[1]
    elif not _NAME.fullmatch(written):
        raise TimbrelError(
            f"{name!r} is not a language. Give a code such as 'en' or 'pt-BR', "
            "or a name such as 'German'."
        )
    return _CODES.get(written, written)
