from functools import cache

import pytest
from tiny_models import WRITERS

import timbrel


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A family's name -> the folder of its tiny model."""
    return cache(lambda name: WRITERS[name](tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def plain(tiny):
    """A family's name -> that model on the plain path."""
    return cache(lambda name: timbrel.load(tiny(name), device="cpu", fast=False))
