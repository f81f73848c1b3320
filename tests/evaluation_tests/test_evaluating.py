"""`eval` and `check` from end to end, and the report in a real browser."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import timbrel
from timbrel.cli.check import check
from timbrel.cli.eval import evaluate as eval_command
from timbrel.evaluation.error_rates import count_errors
from timbrel.evaluation.recogniser import Recogniser
from timbrel.evaluation.report import Report
from timbrel.models.folder import STARTER
from timbrel.models.voice import Base, Voice, digest_model
from timbrel.storage import read_settings, write_settings

TINY = {"recogniser": "openai/whisper-tiny", "device": "cpu"}
SENTENCES = ["The sun came up over the hill.", "Please open the <b>door</b> for me."]
HOSTILE = "</bdi><script>document.title = 'run'</script>"


@pytest.fixture(scope="module")
def patch():
    with pytest.MonkeyPatch.context() as patch:
        yield patch


@pytest.fixture(scope="module")
def whisper(patch):
    recogniser = Recogniser("openai/whisper-tiny", "cpu")
    for module in ("evaluate", "check"):
        patch.setattr(f"timbrel.evaluation.{module}.Recogniser", lambda *_: recogniser)
    return recogniser


@pytest.fixture(scope="module")
def voice(tmp_path_factory, starter):
    """Stands for a voice that was tuned from john to linda, whose speaker made the two clips."""
    folder = tmp_path_factory.mktemp("ann")
    base = Base(source=str(STARTER), revision=None, digest=digest_model(STARTER))
    taught = Voice(base=base, speakers={"ann": "ljspeech"}, language="en", held_out=[], best_step=8)
    write_settings(taught, folder / "voice.json")
    shutil.copy(STARTER / "config.json", folder)
    (folder / "logs").mkdir()
    with (folder / "logs" / "metrics.jsonl").open("w") as log:
        for step, kind in [(0, "validation"), (4, "training"), (8, "training"), (8, "validation")]:
            print(json.dumps({"step": step, kind: {"loss": 5 - step / 9}}), file=log)

    def load(model, **_):
        def say_many(texts, voice, language, seed):
            if language != "en" and model != folder:
                return starter.say_many(texts, language=language)
            texts = [text.replace("<b>", "").replace("</b>", "") for text in texts]
            return starter.say_many(texts, voice={"ann": "linda", None: "john"}[voice], seed=seed)

        return SimpleNamespace(say_many=say_many)

    facts = timbrel.info() | {"path": str(folder), "voices": ["ann"]}
    return SimpleNamespace(folder=folder, load=load, facts=facts)


def evaluate_voice(voice, recordings, output, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timbrel, "load", voice.load)
        patch.setattr(timbrel, "info", lambda model: voice.facts)
        return timbrel.evaluate(voice.folder, recordings, output, **TINY, **options)


@pytest.fixture(scope="module")
def tuned(voice, whisper, two_clips, tmp_path_factory):
    def mishear_one(clips, language):
        return [*Recogniser.transcribe(whisper, clips[:-1], language), f"Shut {HOSTILE}"]

    output = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(whisper, "transcribe", mishear_one)
        return evaluate_voice(voice, two_clips, output, sentences=SENTENCES), output


@pytest.mark.download
def test_a_tuned_voice_is_compared_with_its_base(tuned):
    report, output = tuned
    (ann,) = report.voices
    assert ann.after.similarity.value > ann.before.similarity.value + 0.05
    assert ann.after.pitch_hz.value > 1.3 * ann.before.pitch_hz.value
    assert ann.after.clips[0].errors.word_errors <= 2
    assert 0.6 < ann.codec.similarity.value != ann.real.similarity.value
    assert report.curves["loss"]["validation"][0] == (0, 5)
    assert report.summary().splitlines()[-1].startswith("Verdict: ")
    assert read_settings(Report, output / "report.json") == report


@pytest.mark.download
def test_the_page_plays_its_clips_and_shows_markup_as_text(tuned, browser):
    report, output = tuned
    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (output / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.get_by_text(HOSTILE).first.is_visible()
    assert page.get_by_text(SENTENCES[1]).first.is_visible()
    assert (page.locator("script").count(), page.locator("polyline").count()) == (0, 2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.locator("h1").click()  # A page may play only after a gesture.
    player = page.get_by_label("After").first
    played = player.evaluate(
        """async audio => {
            await audio.play();
            while (audio.currentTime < 0.2 && !audio.error && !audio.paused)
                await new Promise(resolve => setTimeout(resolve, 50));
            return [audio.currentTime, audio.duration];
        }"""
    )
    assert played[0] >= 0.2
    assert played[1] == pytest.approx(report.voices[0].after.clips[0].seconds, abs=0.2)


@pytest.mark.download
@pytest.mark.usefixtures("whisper")
def test_a_language_that_base_and_recogniser_lack_is_noted(voice, two_clips, tmp_path):
    report = evaluate_voice(voice, two_clips, tmp_path, language="Zulu")
    (ann,) = report.voices
    assert (ann.before, ann.after.error_rates, len(ann.after.clips)) == (None, None, 2)
    assert 'no "before"' in report.summary()
    assert "does not know the language zu" in report.summary()


@pytest.mark.download
@pytest.mark.usefixtures("whisper")
def test_a_plain_model_is_scored_against_a_dataset(two_clips, tmp_path, tuned, capsys):
    timbrel.prepare(two_clips, tmp_path / "data", device="cpu")
    (tmp_path / "one.txt").write_text(SENTENCES[0])
    earlier = shutil.copytree(tuned[1], tmp_path / "report")
    options = {"recordings": tmp_path / "data", "sentences": tmp_path / "one.txt"} | TINY
    eval_command("starter", output=earlier, voice="john", **options)
    (john,) = read_settings(Report, earlier / "report.json").voices
    assert (john.voice, john.before, john.verdict.ok) == ("john", None, False)
    printed = capsys.readouterr().out
    assert "2 of the 2 real clips are decoded" in printed
    assert "far from the speaker" in printed


@pytest.mark.parametrize("name", ["notes.txt", "report.json", "report.html"])
def test_a_folder_of_other_things_is_refused(tmp_path, two_clips, name):
    (tmp_path / name).write_text("{}")
    for output in (tmp_path, tmp_path / name):
        with pytest.raises(timbrel.TimbrelError, match="neither an empty folder nor a report"):
            timbrel.evaluate("starter", two_clips, output)
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.download
@pytest.mark.parametrize(
    ("language", "text", "heard", "words", "errors"),
    [
        ("en", "Fifty (or so) colours.", "50 or so colors [music]", 4, 0),
        ("de", "Schön, oder?", "schon oder", 2, 1),
        ("zh", "你好，世界。", "你好世间", 4, 1),
    ],
)
def test_both_texts_are_normalised(whisper, language, text, heard, words, errors):
    found = count_errors(text, heard, whisper.normaliser(language))
    assert (found.words, found.word_errors) == (words, errors)


@pytest.mark.download
@pytest.mark.usefixtures("whisper")
def test_check_passes_the_starter_and_fails_a_broken_model(starter, monkeypatch, capsys):
    check(sentences=[SENTENCES[0], "We went home after dinner."], **TINY)
    assert capsys.readouterr().out.endswith("starter works on this machine.\n")

    def say_many(texts, **_):
        speech = starter.say("Yes.", seed=0)
        return [speech] + [replace(speech, samples=np.zeros(9, "f4"))] * (len(texts) - 1)

    monkeypatch.setattr(timbrel, "load", lambda *_, **__: SimpleNamespace(say_many=say_many))
    with pytest.raises(SystemExit, match="1"):
        check(**TINY)
    assert "5 silent of 6.\nstarter does not work" in capsys.readouterr().out
