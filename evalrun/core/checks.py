"""The deterministic checks that a case may list."""

from evalrun.core.values import Json, Model, Texts


class Check(Model):
    contains: Texts | None = None
    not_contains: Texts | None = None
    tool_called: Json = None
    json_path: Json = None
    status: Json = None
