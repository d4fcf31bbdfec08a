"""Models that people may write in more than one way."""

from typing import Any, ClassVar

from pydantic import ConfigDict, model_validator

from evalrun.core.values import Model


def _loosen(schema: dict[str, Any], model: type["Shorthand"]) -> None:
    """An editor should underline none of the spellings."""
    schema.pop("type", None)
    schema.pop("required", None)
    schema["properties"] |= {other: schema["properties"][own] for other, own in model.spellings.items()}


class Shorthand(Model):
    model_config = ConfigDict(json_schema_extra=_loosen)

    main_key: ClassVar[str] = ""  # the key of a value that stands alone
    spellings: ClassVar[dict[str, str]] = {}  # other usual names of keys

    @model_validator(mode="before")
    @classmethod
    def _read(cls, written: Any) -> Any:
        written = cls.expand(written)
        if not isinstance(written, dict) or written.keys().isdisjoint(cls.spellings):
            return written
        # A second spelling of the same key stays as it is, and so is refused.
        own: dict[str, Any] = {key: value for key, value in written.items() if key not in cls.spellings}
        for key in (key for key in written if key in cls.spellings):
            own[key if cls.spellings[key] in own else cls.spellings[key]] = written[key]
        return own

    @classmethod
    def expand(cls, written: Any) -> Any:
        return written if isinstance(written, dict | cls) else {cls.main_key: written}
