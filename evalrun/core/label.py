"""A person's grade of one answer, with all that it takes to have a judge grade that answer again."""

from typing import Any, Literal

from msgspec.structs import replace

from evalrun.core.case import Case
from evalrun.core.fingerprint import fingerprint
from evalrun.core.results import Grade, Kind, RubricStamp
from evalrun.core.transcript import Exchange, Record, Transcript

FORMAT_VERSION = 1
Picked = Literal["random", "borderline", "disputed"]


class Label(Record):
    format_version: int  # on every line, so that files can be joined
    case: str
    kind: Kind
    picked: Picked
    human: dict[str, float]  # one score for each threshold
    grades: list[Grade]  # the judge's; after the first, other grades of the very same answer
    rubric: str
    scale: tuple[float, float]
    thresholds: dict[str, float]
    stamp: RubricStamp
    task: dict[str, Any]  # what the judge reads of the case, as a case file would have it
    transcript: Transcript
    by: str = ""
    note: str = ""
    run: str = ""
    inline_rubric: str = ""

    @property
    def subject(self) -> str:
        """The same for every label of one answer under one rubric."""
        return fingerprint([self.case, self.rubric, self.task, self.transcript], 24)

    def as_case(self) -> Case:
        grading = {"rubric": self.inline_rubric or self.rubric, "thresholds": self.thresholds}
        return Case.model_validate(self.task | {"id": self.case, "kind": self.kind} | grading)


def task_of(case: Case) -> dict[str, Any]:
    task = {
        "input": case.input.as_written(),
        "turns": [
            {"userMessage": turn.user_message, "expectedBehavior": turn.expected_behavior} for turn in case.turns
        ],
        "callTool": case.call_tool and case.call_tool.model_dump(mode="json"),
        "expectedBehavior": case.expected_behavior,
    }
    return {key: value for key, value in task.items() if value}


def as_judged(transcript: Transcript) -> Transcript:
    """Only what a judge is shown: no hidden reasoning, timings, raw bodies or call ids."""
    return Transcript(
        [
            Exchange(
                exchange.user_message,
                exchange.text,
                exchange.tool_calls and [replace(call, id="") for call in exchange.tool_calls],
                refusal=exchange.refusal,
                filtered=exchange.filtered,
                cut_off=exchange.cut_off,
                status=exchange.status if (exchange.status or 200) >= 300 else None,
            )
            for exchange in transcript.exchanges
        ]
    )
