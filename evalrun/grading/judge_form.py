"""The form that a judge fills in: which scores, on what scale, and the JSON Schema that says so."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from evalrun.core.results import OVERALL
from evalrun.core.rubric import Rubric, criterion_key

OTHER_SCORES = "otherScores"
# Providers do not all enforce numeric bounds, but all enforce an enum. Wider scales would make it too long.
_ENUMERATED_SPANS = range(2, 21)


class Form:
    def __init__(self, rubric: Rubric, with_threshold: Iterable[str] = ()):
        self.rubric = rubric
        weighted = rubric.overall if isinstance(rubric.overall, dict) else ()
        names = dict.fromkeys([*rubric.criteria, *weighted, *sorted(with_threshold)])
        self.criteria = [name for name in names if criterion_key(name) != OVERALL]
        self.required = [*self.criteria, OVERALL] if rubric.overall == "judge" else self.criteria
        # A rubric that declares no criteria may still name some in its prose.
        self.is_open = not rubric.criteria
        self.schema = self._schema()

    def with_overall(self, scores: Mapping[str, float]) -> dict[str, float]:
        rule = self.rubric.overall
        if rule == "judge":
            return dict(scores)
        if isinstance(rule, dict):
            overall = fmean([scores[name] for name in rule], list(rule.values()))
        else:
            values = [scores[name] for name in self.rubric.criteria]
            overall = min(values) if rule == "min" else fmean(values)
        # Rounded so that weights of 0.1 and 0.2 over two sevens are not just under seven.
        return {**scores, OVERALL: round(overall, 6)}

    def _schema(self) -> dict[str, Any]:
        """Strict, with the reason first: a model writes keys in this order, and should think before it scores."""
        score = self._score_schema()
        properties = {"reason": {"type": "string"}, "scores": _closed(dict.fromkeys(self.criteria, score))}
        if self.is_open:
            # A strict object cannot take unknown keys, so the criteria of the prose come as a list.
            entry = _closed({"criterion": {"type": "string"}, "score": score})
            properties[OTHER_SCORES] = {"type": "array", "items": entry}
        return _closed(properties | {OVERALL: score, "verdict": {"type": "string", "enum": ["pass", "fail"]}})

    def _score_schema(self) -> dict[str, Any]:
        bottom, top = self.rubric.scale
        if bottom % 1 or top - bottom not in _ENUMERATED_SPANS:
            return {"type": "number", "description": f"From {bottom:g} to {top:g}"}
        halves = range(int(2 * bottom), int(2 * top) + 1)
        return {"type": "number", "enum": [half / 2 if half % 2 else half // 2 for half in halves]}


def _closed(properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
