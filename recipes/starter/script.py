"""Choose what the teacher voices read: prose, dense word strings, and very short utterances."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

FILELISTS = (
    "libritts_train_clean_100_audiopath_text_sid_shorterthan10s_atleast5min_train_filelist.txt",
    "ljs_audiopaths_text_sid_train_filelist.txt",
)
TEST_CLIP = re.compile(r"LJ001-00(0\d|1[0-2])")  # the LJ Speech clips kept for testing
PLAIN_SENTENCE = re.compile(r"[A-Za-z][A-Za-z ,;:'?!.-]{5,}")
# The teacher would expand these in its own way, and the text would no longer match the audio.
ABBREVIATION = re.compile(r"\b(?:[A-Z]{2,}|Mr|Mrs|Dr|St|[A-HJ-Z]\.)|\.\s*[a-z]|[a-z]\.[A-Za-z]")
NUMBER_WORDS = """
zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
hundred thousand million billion point percent dollars cents euros pounds degrees minus plus
first second third fifth eighth ninth twelfth twentieth kilometers kilograms meters miles hours
minutes january february march april june july august september october november december monday
tuesday wednesday thursday friday saturday sunday hello okay doctor mister
"""


def sentence_key(text: str) -> str:
    """What two spellings of one sentence have in common."""
    return " ".join(re.findall(r"[a-z']+", text.lower()))


def read_prose(sources: Path, longest: int) -> list[str]:
    lines = [
        line for name in FILELISTS for line in (sources / name).read_text("utf-8").splitlines()
    ]
    texts = {
        line.split("|")[1].replace('"', "").strip() for line in lines if not TEST_CLIP.search(line)
    }
    plain = (t for t in texts if PLAIN_SENTENCE.fullmatch(t) and not ABBREVIATION.search(t))
    return sorted(text for text in plain if len(text) <= longest)


def lines_to_read(sources: Path, excluded: set[str], seed: int) -> Iterator[str]:
    """An endless seeded script, with no line whose key is in `excluded`."""
    rng = random.Random(seed)
    prose = read_prose(sources, longest=110)
    counts = Counter(word for text in prose for word in re.findall(r"\b[a-z]{2,}\b(?!')", text))
    words = sorted(counts)
    # Flattened frequencies favour short content words, whose consonant clusters prose seldom has.
    weights = list(accumulate(counts[word] ** 0.5 / len(word) ** 1.5 for word in words))
    prose = [text for text in prose if sentence_key(text) not in excluded]
    rng.shuffle(prose)

    def word_string(length: int) -> list[str]:
        chosen = rng.choices(words, cum_weights=weights, k=length)
        links = ["the", "a", "of the", "in", "and", "to", "was", "is", "on the", "with"]
        return [
            f"{rng.choice(links)} {w}" if length > 2 and rng.random() < 0.4 else w for w in chosen
        ]

    while True:
        kind = rng.random()
        if kind < 0.38 and prose:
            yield prose.pop()
            continue
        if kind < 0.74:
            chosen = word_string(rng.randint(4, 8))
        elif kind < 0.79:
            chosen = rng.choices(NUMBER_WORDS.split(), k=rng.randint(1, 6))
        else:
            chosen = word_string(rng.choice([1, 1, 1, 2]))
        text = " ".join(chosen).capitalize() + rng.choice("........?!")
        if sentence_key(text) not in excluded:
            yield text
