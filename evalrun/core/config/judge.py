"""The `judge` section."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from evalrun.core.config.endpoint import JudgeModel


def _named(member: Any) -> Any:
    return {"model": member} if isinstance(member, str) else member


class JudgeConfig(JudgeModel):
    votes: Annotated[int, Field(ge=1, le=15)] = Field(
        default=1, description="Grades from each model; the median counts."
    )
    panel: tuple[Annotated[JudgeModel, BeforeValidator(_named)], ...] = Field(
        default=(), description="Models that all vote."
    )
    cache: bool = Field(default=False, description="Reuse a grade for the same judge request and repeat number.")

    @property
    def members(self) -> list[JudgeModel]:
        """The models that vote. One that names no host or protocol of its own inherits this section's settings."""
        if not self.panel:
            return [self] if self.model else []
        return [
            member
            if member.model_fields_set & {"base_url", "protocol"}
            else self.model_copy(
                update={"price": None} | {key: getattr(member, key) for key in member.model_fields_set}
            )
            for member in self.panel
        ]

    @property
    def display_name(self) -> str:
        models = " + ".join(member.model or "" for member in self.members)
        return f"{models}, {self.votes} votes" if self.votes > 1 else models

    @model_validator(mode="after")
    def _members_have_models(self) -> Self:
        if not all(member.model for member in self.members):
            raise ValueError("each member of the panel needs a model")
        return self
