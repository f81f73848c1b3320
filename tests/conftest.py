import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import timbrel

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests export afresh and leave the user's cache alone, unless it is named for them."""
    os.environ.setdefault("TIMBREL_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def two_clips():
    return Path(__file__).parent / "data" / "ljspeech"


@pytest.fixture(scope="session")
def mimi():
    from timbrel.codecs.catalogue import load_codec

    return load_codec("kyutai/mimi")


@pytest.fixture(scope="session")
def starter():
    return timbrel.load(device="cpu")


@pytest.fixture(scope="session")
def plain_starter():
    return timbrel.load(device="cpu", fast=False)


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium that makes no connections of its own."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)
