import pytest

from tests.github.api import GitHub
from tests.github.runner import Runner


@pytest.fixture
def github(server):
    return GitHub(server)


@pytest.fixture
def runner(project, github, tmp_path_factory):
    return Runner(project, github, tmp_path_factory.mktemp("runner temp"))
