"""The page, in a real browser."""

import json
import shlex

import pytest
import soundfile
from playwright.sync_api import expect
from serving import SPEECH, running

pytestmark = pytest.mark.download
expect.set_options(timeout=60_000)
# Notes the loudest sample that reaches the speakers.
LISTEN = """
const connect = AudioNode.prototype.connect;
window.loudest = 0;
AudioNode.prototype.connect = function (target) {
  const samples = new Float32Array(8192), ear = new AnalyserNode(this.context, { fftSize: 8192 });
  if (target instanceof AudioDestinationNode) connect.call(this, ear);
  setInterval(() => {
    ear.getFloatTimeDomainData(samples);
    window.loudest = Math.max(window.loudest, ...samples);
  }, 100);
  return connect.call(this, target);
};
"""


def test_the_page_plays_a_blend_and_its_command_gives_the_same_audio(browser, client, models):
    page, requests, errors = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.add_init_script(LISTEN)
    page.goto(client.address)
    page.get_by_label("Text", exact=True).fill("It's not today.")
    first, second = models["plain"].voices[:2]
    page.get_by_role("slider", name=second, include_hidden=True).evaluate(
        "input => { input.value = 0.5; input.dispatchEvent(new Event('input', {bubbles: true})) }"
    )
    expect(page.get_by_label("Reference clip")).to_have_count(0)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator("#first")).to_contain_text("ms")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    assert page.locator("#played").inner_text() == page.locator("#length").inner_text()
    assert page.evaluate("window.loudest") > 0.02
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    samples, rate = soundfile.read(download.value.path(), dtype="int16")
    words = shlex.split(page.locator("#command").text_content())
    asked = json.loads(words[words.index("-d") + 1])
    assert (asked["voice"], rate) == (f"{first}:1,{second}:0.5", 24_000)
    assert client.post(SPEECH, json=asked).content[44:] == samples.tobytes()

    page.get_by_label("Text", exact=True).fill("[pause 1<b>x</b>]")
    page.get_by_role("button", name="Speak").click()
    expect(page.get_by_role("alert")).to_contain_text("<b>x</b>")
    page.get_by_role("link", name="API reference").click()
    expect(page.get_by_text("response_format")).to_be_visible()
    assert not errors
    assert all(url.removeprefix("blob:").startswith(client.address) for url in requests)


def test_the_page_asks_for_the_key_and_uploads_a_reference(browser, models, two_clips):
    with running(models, api_key="secret") as client, browser.new_page() as page:
        page.goto(client.address)
        page.get_by_label("API key").fill("secret")
        page.get_by_role("button", name="Unlock").click()
        page.get_by_label("Model").select_option("cloning")
        page.get_by_label("Text", exact=True).fill("Not today.")
        page.get_by_label("Reference clip").set_input_files(two_clips / "wavs/LJ001-0008.flac")
        with page.expect_response(f"**{SPEECH}") as reply:
            page.get_by_role("button", name="Speak").click()
        assert reply.value.status == 200
        assert reply.value.request.headers["content-type"].startswith("multipart/")
        expect(page.get_by_role("button", name="Download")).to_be_enabled()
        command = page.locator("#command").text_content()
        assert "LJ001-0008.flac" in command
        assert "secret" not in command
