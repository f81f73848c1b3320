"""Error rates, faults, verdicts and loss curves, on made-up takes."""

import json

import numpy as np
import pytest

from timbrel.errors import TimbrelError
from timbrel.evaluation.curves import fit_axis, read_curves
from timbrel.evaluation.error_rates import count_errors, error_rates
from timbrel.evaluation.intervals import estimate_mean
from timbrel.evaluation.sentences import built_in_sentences, read_sentences
from timbrel.evaluation.takes import Take, compare, score
from timbrel.evaluation.verdict import judge

TEXT = "one two three four five six seven eight nine ten"
TONE = np.sin(np.arange(4000, dtype=np.float32) / 8) / 4
FALLING = [(0, 5.0), (50, 4.0), (100, 3.9)]


def scores(similarity, wrong=0, **fields):
    heard = " ".join(["oh"] * wrong + TEXT.split()[wrong:])
    takes = [Take(TEXT, TONE, 8000, heard=heard, similarity=similarity, **fields)] * 4
    return score(takes, str.lower)


def verdict(after, before, best_step=80, minutes=20):
    real, codec = (score([Take("", TONE, 8000, "a", similarity=s)], str.lower) for s in (0.9, 0.85))
    return judge(compare(after, before, real, codec), FALLING, best_step, minutes)


def test_errors_are_pooled_over_words():
    clips = [count_errors("A b c d", "a x c", str.lower), count_errors("e", "e f", str.lower)]
    rates = error_rates(clips)
    assert (rates.words, rates.word.value, rates.deletion.value) == (5, 3 / 5, 1 / 5)
    assert (rates.word.low, rates.word.high, rates.character.value) == (0.5, 1, 5 / 8)
    assert count_errors("a b", "", str.lower).deletions == 2
    assert count_errors("", "a", str.lower).word_errors == 1


def test_an_interval_is_as_wide_as_theory_says():
    values = np.random.default_rng(0).normal(size=400)
    mean = estimate_mean(values)
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.08)


def test_each_fault_is_counted_once():
    takes = [
        Take(TEXT, TONE, 8000, heard=TEXT),
        Take(TEXT, TONE, 8000, heard=TEXT[:-4]),
        Take(TEXT, TONE, 8000, heard=TEXT[:13]),
        Take(TEXT, TONE, 8000, heard="", ran_away=True),
        Take(TEXT, TONE / 100, 8000, heard="", ran_away=True),
        Take(TEXT, TONE * np.nan, 8000, heard=""),
    ]
    found = score(takes, str.lower)
    assert [c.fault for c in found.clips] == [None, None, "cut-off", "runaway", "silent", "silent"]
    assert (found.cut_off, found.runaway, found.silent) == (1, 1, 2)
    assert found.words_per_minute.value == pytest.approx(1200)


def test_the_verdict_is_plain_and_gives_the_likely_cause():
    before = scores(0.6)
    assert verdict(scores(0.82), before).text().startswith("Tuning worked")
    for found, finding, cause in [
        (verdict(scores(0.82, wrong=2), before), "less intelligible", "Transcripts"),
        (verdict(scores(0.82, wrong=2), before, best_step=10), "0.0% to 20.0%", "by heart"),
        (verdict(before, before, best_step=0), "no closer", "nothing was learnt"),
        (verdict(scores(0.55), before, minutes=2), "from 0.60 to 0.55", "only 2.0 minutes"),
        (verdict(scores(0.83), scores(0.84)), "no closer", "already about as close"),
        (verdict(scores(0.7), before, best_step=100), "still far", "more steps"),
        (verdict(scores(0.82, ran_away=True), before), "4 runaway", "long pauses"),
        (verdict(scores(0.82, wrong=6), None, best_step=None), "hard to understand", "trained"),
    ]:
        assert not found.ok
        assert finding in found.finding
        assert cause in " ".join(found.likely_causes)


def test_curves_survive_a_resume_and_a_kill(tmp_path):
    steps = [(10, 5), (20, 4), (30, 3), (20, 4.5), (25, float("nan"))]
    records = [{"step": step, "training": {"loss": loss, "rate": 1}} for step, loss in steps]
    records += [{"step": 0, "validation": {"loss": 6, "text_loss": 2}}, {"step": 9, "epoch": 1}]
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/metrics.jsonl").write_text("\n".join([*map(json.dumps, records), '{"st']))
    assert read_curves(tmp_path) == {
        "loss": {"training": [(10, 5), (20, 4.5)], "validation": [(0, 6)]},
        "text_loss": {"validation": [(0, 2)]},
    }
    assert fit_axis([0, 240], 0, 100, 1).ticks == [0, 50, 100, 150, 200, 250]
    assert fit_axis([0], 0, 100, 1).at(0) == 0


def test_a_file_of_sentences_is_read_as_people_save_it(tmp_path):
    file = tmp_path / "s.txt"
    file.write_bytes("\ufeffOne.\r\n\r\n---\r\n Δύο. \r\n".encode())
    assert read_sentences(file) == ["One.", "Δύο."]
    for content, message in [(b"a\n\xe9", "line 2"), (b"", "0 sentences"), (b"a " * 999, "line 1")]:
        file.write_bytes(content)
        with pytest.raises(TimbrelError, match=message):
            read_sentences(file)


def test_the_built_in_sentences_are_not_the_benchmarks(request):
    benchmark = read_sentences(request.config.rootpath / "benchmarks" / "sentences.txt")
    assert len(set(built_in_sentences()) - set(benchmark)) == 40
