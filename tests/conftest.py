import pytest
from hypothesis import HealthCheck, settings

from tests.support.project import Project
from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def server():
    server = Server()
    yield server
    server.close()


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server)
