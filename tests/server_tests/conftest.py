import pytest
from serving import running, variant


@pytest.fixture(scope="session")
def models(starter):
    return {"plain": variant(starter, 0), "cloning": variant(starter, 0.25, prefix="other-")}


@pytest.fixture(scope="session")
def client(models):
    with running(models) as client:
        yield client
