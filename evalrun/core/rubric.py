"""A rubric: the judge's instructions, and how its scores are read."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from evalrun.core.results import DEFAULT_SCALE
from evalrun.core.values import Model


def _scale(value: Any) -> Any:
    """Accepts [1, 5], "1-5", {min: 1, max: 5}, or the top alone."""
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return value["min"], value["max"]
    if isinstance(value, str):
        low, _, high = value.replace("–", "-").replace("..", "-").rpartition("-")
        return low.strip() or 0, high.strip()
    return (0, value) if isinstance(value, int | float) else value


def _criteria(value: Any) -> Any:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    return dict.fromkeys(value, "") if isinstance(value, list) and all(isinstance(v, str) for v in value) else value


class RubricSettings(Model):
    """The front matter of a rubric file."""

    criteria: Annotated[dict[str, str], BeforeValidator(_criteria)] = Field(
        default_factory=dict, description="Names, or names with a line on each."
    )
    scale: Annotated[tuple[float, float], BeforeValidator(_scale)] = DEFAULT_SCALE
    overall: Literal["judge", "mean", "min"] | dict[str, Annotated[float, Field(ge=0)]] = "judge"
    judge: str | None = Field(
        default=None, description="This rubric's own judge: a model name, or a name from `judges`."
    )
    description: str = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.scale[0] >= self.scale[1]:
            raise ValueError("scale must go from low to high, such as [0, 10]")
        if isinstance(self.overall, dict):
            if not sum(self.overall.values()):
                raise ValueError("the weights in overall must not all be zero")
            if self.criteria and (unknown := self.overall.keys() - self.criteria.keys()):
                raise ValueError(f"overall weighs {', '.join(sorted(unknown))}, which criteria does not list")
        elif self.overall != "judge" and not self.criteria:
            raise ValueError(f"overall: {self.overall} needs the list of criteria")
        return self


class Rubric(RubricSettings):
    id: str
    text: str
    file: str = ""  # empty for an inline rubric
