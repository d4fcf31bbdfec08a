"""Opens the way to the agent and the judge."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from evalrun.suite.project import Project
from evalrun.transport.channel import Network
from evalrun.transport.redaction import Redactor


@asynccontextmanager
async def open_network(project: Project) -> AsyncIterator[Network]:
    concurrency = project.config.concurrency
    network = Network(project.root, Redactor(project.secrets), None if concurrency == "auto" else concurrency)
    async with aclosing(network):
        yield network
