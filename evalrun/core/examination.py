"""What `evalrun doctor` found. Every text in it is already redacted."""

from msgspec import field

from evalrun.core.results import CheckFailure, Grade
from evalrun.core.transcript import Record, Transcript, Usage


class Traffic(Record):
    """One HTTP request and its reply."""

    request_line: str
    headers: dict[str, str]
    sent: str
    status: int
    media_type: str
    seconds: float
    received: str


class AgentFinding(Record):
    protocol: str
    usage: Usage
    traffic: list[Traffic] = field(default_factory=list)
    transcript: Transcript | None = None
    problem: str | None = None
    failures: list[CheckFailure] | None = None  # None: no check ran
    suggestion: dict[str, str] = field(default_factory=dict)  # a `response` mapping
    notes: list[str] = field(default_factory=list)


class JudgeFinding(Record):
    name: str
    graded: str  # what it was shown
    grade: Grade | None = None
    problem: str | None = None
    traffic: list[Traffic] = field(default_factory=list)  # only with a problem


class Examination(Record):
    case: str
    works: bool
    agent: AgentFinding
    judge: JudgeFinding | None  # None: none is set, and no case needs one
