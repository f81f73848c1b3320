import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from timbrel.text.normalise import normalise

ENGLISH = [
    # Numbers
    ("1,234,567", "one million two hundred thirty four thousand five hundred sixty seven"),
    ("2 500 000", "two million five hundred thousand"),
    ("-5, 3.14 and .5", "minus five, three point one four and point five"),
    ("Agent 007.", "agent zero zero seven."),
    ("the 21st and 102nd", "the twenty first and one hundred second"),
    ("1984, 1905, 2005", "nineteen eighty four, nineteen oh five, two thousand five"),
    ("1234 people", "one thousand two hundred thirty four people"),
    ("in 1984 prices rose", "in nineteen eighty four prices rose"),
    ("the 1980s, the '90s", "the nineteen eighties, the nineties"),
    ("AD 79", "ay d seventy nine"),
    ("3/4, 1½, 2 5/8", "three quarters, one and a half, two and five eighths"),
    ("24/7 at 120/80", "twenty four seven at one hundred twenty over eighty"),
    ("1990–1995", "nineteen ninety to nineteen ninety five"),
    ("500-1000", "five hundred to one thousand"),
    ("5 - 3 = 2", "five minus three equals two"),
    ("a 3-year-old with COVID-19", "a three year old with covid nineteen"),
    ("(555) 123-4567", "five five five, one two three, four five six seven"),
    ("+44 20 7946 0958", "plus four four, two zero, seven nine four six, zero nine five eight"),
    ("Call 911", "call nine one one"),
    ("12345678901", "one two three four five six seven eight nine zero one"),
    ("v1.2.3", "version one point two point three"),
    ("Python 3.11.4", "python three point eleven point four"),
    ("10³, 10⁻³", "ten cubed, ten to the power of minus three"),
    ("MP3, A4, 3x4", "m p three, ay four, three by four"),
    # Roman numerals
    ("Henry VIII's wives", "henry the eighth's wives"),
    ("Chapter IV", "chapter four"),
    ("World War I ended", "world war one ended"),
    ("Queen Elizabeth I ruled", "queen elizabeth the first ruled"),
    ("The Book I read", "the book i read"),
    ("Malcolm X had an IV", "malcolm x had an i v"),
    # Money
    ("$1, $1.01, $0.99", "one dollar, one dollar and one cent, ninety nine cents"),
    ("$1.5 million or $5k", "one point five million dollars or five thousand dollars"),
    ("£3.50, ¥500", "three pounds and fifty pence, five hundred yen"),
    ("€20, 20 €, 50¢", "twenty euros, twenty euros, fifty cents"),
    ("-$5", "minus five dollars"),
    ("$5-10 million", "five to ten million dollars"),
    ("a $5 bill", "a five dollar bill"),
    ("USD 9/month", "nine dollars per month"),
    # Dates and times
    ("2021-03-04", "march fourth, twenty twenty one"),
    ("March 3, 2021", "march third, twenty twenty one"),
    ("3 March", "the third of march"),
    ("the 3rd of March 2021", "the third of march twenty twenty one"),
    ("3/4/2020", "march fourth, twenty twenty"),
    ("25/12/2020", "december twenty fifth, twenty twenty"),
    ("Mon, Sept. 3-5", "monday, september third to fifth"),
    ("3 may be enough", "three may be enough"),
    ("3:05 pm", "three oh five p m"),
    ("3:00 or 15:00", "three o'clock or fifteen hundred"),
    ("9am-5pm", "nine ay m to five p m"),
    ("At 5 p.m. Then at 6 a.m. on Monday", "at five p m. then at six ay m on monday"),
    # Units
    ("1 km, 5km, 5 KM", "one kilometer, five kilometers, five kilometers"),
    ("-1°C, 72 °F", "minus one degree celsius, seventy two degrees fahrenheit"),
    ("60 mph, 90 km/h", "sixty miles per hour, ninety kilometers per hour"),
    ("5-10%, 5%-10%", "five to ten percent, five percent to ten percent"),
    ("16GB, 5 m², 5 µm", "sixteen gigabytes, five square meters, five micrometers"),
    ("a 5 km run", "a five kilometer run"),
    ("5g on 5G", "five grams on five g"),
    ("5 in 10 are 6 ft. tall", "five in ten are six feet tall"),
    ("5'10\"", "five foot ten"),
    # Symbols and addresses
    ("Q&A, M&Ms, C++, C#", "q and ay, m and m's, c plus plus, c sharp"),
    ("@bob is #1 #fun", "at bob is number one hashtag fun"),
    ("yes/no and/or ~5", "yes slash no and or about five"),
    ("john.doe@example.com", "john dot doe at example dot com"),
    ("See bbc.co.uk/news.", "see b b c dot co dot u k slash news."),
    ("https://example.org/v2", "h t t p s colon slash slash example dot org slash v two"),
    ("Done.Next", "done. next"),
    # Abbreviations
    ("Dr. Lee, Mr. and Mrs. Jones", "doctor lee, mister and missus jones"),
    ("St. Louis has a Main St. too", "saint louis has a main street too"),
    ("On Elm Dr. The end", "on elm drive. the end"),
    ("e.g., cats vs. dogs, i.e. pets", "for example, cats versus dogs, that is pets"),
    ("Pens, etc. Bob has them", "pens, et cetera. bob has them"),
    ("No. 5", "number five"),
    ("No.", "no."),
    ("He said no. 5 left.", "he said no. five left."),
    ("Gen. Grant, next gen. Wow", "general grant, next gen. wow"),
    # Capitals
    ("STOP! I AM HERE", "stop! i am here"),
    ("The FBI's CPUs at NASA", "the f b i's c p u's at nasa"),
    ("The U.S.A. is big", "the u s ay is big"),
    ("Give the US to US", "give the u s to us"),
    ("the IMF and ChatGPT", "the i m f and chat g p t"),
    ("J. A. Smith, Ph.D.", "j ay smith, p h d."),
    ("Plan A is a plan", "plan ay is a plan"),
    ("So am I. Go.", "so am i. go."),
    ("Hmm, shh, OK", "hmm, shh, okay"),
    # Characters and punctuation
    ("café Straße Æsop Łódź ﬁne", "cafe strasse aesop lodz fine"),
    ("“Don’t”—it’s well-known (really): yes", "don't, it's well known, really, yes"),
    ("...'tis the dogs' ,, turn ?!", "tis the dogs, turn?"),
    ("Well… no 😀", "well. no"),
    ("# Title\n> **bold** _and_ `code`", "title bold and code"),
    ("zero\u200bwidth\x00\tspace", "zerowidth space"),
    ("Привет, 你好。 हिन्दी ٣ ά", "привет, 你好. हिन्दी ٣ ά"),
]

OTHER_LANGUAGES = [
    ("de", "Dr. Müller zahlt 5 € & „mehr“…", 'dr. müller zahlt 5 € & "mehr"...'),
    ("de", "Straße – 3–5", "straße - 3-5"),
    ("fr", "  CAFE\u0301\u00a0\n l’eau\u200d ", "café l'eau"),
    ("el", "ΟΔΟΣ ΣΟΦΙΑΣ.", "οδος σοφιας."),
    ("tr", "ISPARTA İZMİR", "ısparta izmir"),
    ("und", "İZMİR 42%", "izmir 42%"),
    ("fa", "می\u200cروم", "می\u200cروم"),
    ("hi", "क्\u200dष", "क्\u200dष"),
    ("en-gb", "5 km", "five kilometers"),
]

SENTENCES = [
    "Mr. Brown gave it to us, and I am glad.",
    "Who said it was a plan a child could follow?",
    "The FBI came to St. Louis on March 3, 2021 at 3:05 pm.",
    "It's the part I read in the US, twelfth of its length.",
    "Oh, ma, don't stop the world!",
]

# Pieces of real cases collide far more often than random characters do.
PIECES = sorted({piece for text, _ in ENGLISH for piece in re.findall(r"[A-Za-z]+|\d+|.", text)})
TEXTS = st.lists(st.sampled_from(PIECES) | st.sampled_from(" .-'") | st.characters()).map("".join)
SPOKEN_WORD = re.compile(r"[a-z]+(?:'[a-z]+)*[,.?!]?")
quick = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize(("written", "spoken"), ENGLISH)
def test_english_is_read_out(written, spoken):
    assert normalise(written, "en") == spoken
    assert normalise(spoken, "en") == spoken


@pytest.mark.parametrize(("language", "written", "expected"), OTHER_LANGUAGES)
def test_language_decides_what_is_kept(language, written, expected):
    assert normalise(written, language) == expected


@pytest.mark.parametrize("sentence", SENTENCES)
def test_shouting_changes_nothing(sentence):
    assert normalise(sentence.upper(), "en") == normalise(sentence, "en")


@pytest.mark.parametrize("word", ["stop", "us", "it", "who", "am", "never", "world", "mix", "ma"])
def test_emphasis_changes_nothing(word):
    assert normalise(f"Say {word.upper()} again", "en") == f"say {word} again"


@pytest.mark.parametrize("language", ["en", "de"])
@pytest.mark.parametrize("text", ["", " \n", "...", "“”", "😀", "\u200b", "* * *", "---"])
def test_nothing_to_say_gives_empty_text(text, language):
    assert normalise(text, language) == ""


@pytest.mark.parametrize(("prefix", "suffix"), [("", ""), ("$", ""), ("", " km"), ("", "th")])
def test_numbers_too_long_for_int_keep_every_digit(prefix, suffix):
    assert normalise(prefix + "7" * 5000 + suffix, "en").count("seven") == 5000


def test_plain_sentences_do_not_load_the_number_rules():
    program = (
        "import sys; from timbrel.text.normalise import normalise;"
        "normalise('Mr. Lee and I left.', 'en'); print('unicode_rbnf' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@quick
@given(TEXTS, st.sampled_from(["en", "de", "el", "tr"]))
def test_normalising_twice_changes_nothing(text, language):
    once = normalise(text, language)
    assert normalise(once, language) == once


@quick
@given(TEXTS)
def test_english_is_only_words_and_four_marks(text):
    spoken = re.sub(r"[^\x00-\x7f]", "x", normalise(text, "en"))
    assert not spoken or all(SPOKEN_WORD.fullmatch(word) for word in spoken.split(" "))


@quick
@given(TEXTS, TEXTS, st.sampled_from(["zebra", "λόγος", "слово", "你好"]))
def test_words_are_never_dropped(before, after, word):
    assert word in normalise(f"{before} {word} {after}", "en")


@quick
@given(st.text("0123456789$€%&+=@#/., "))
def test_other_languages_gain_no_english(text):
    assert normalise(f"ja {text}", "de") == " ".join(["ja", *text.split()])
