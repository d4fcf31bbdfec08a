"""The `agent` section."""

from pydantic import Field, PositiveFloat

from evalrun.core.config.endpoint import ModelEndpoint
from evalrun.core.values import Json


class AgentConfig(ModelEndpoint):
    url: str | None = None
    request: Json = None
    response: Json = None
    start: str | None = Field(
        default=None, description="A shell command: started before the run, awaited, stopped after it."
    )
    ready_url: str | None = Field(default=None, description="Polled after `start`. Default: wait for the agent's port.")
    start_timeout: PositiveFloat = 60
