"""Golden prompts in Markdown: dialogues under headings, tables of prompts, and lists of quoted ones."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from evalrun.suite.importing.cells import key_of
from evalrun.suite.importing.columns import Columns, usual_field
from evalrun.suite.importing.draft import Draft, Step
from evalrun.suite.importing.ledger import Ledger
from evalrun.suite.importing.messages import ROLES
from evalrun.suite.importing.rows import convert_row
from evalrun.suite.importing.sources import Row

_LABELS = {
    **dict.fromkeys(("q", "u", "you", "usersays", "goldenprompt", "користувач", "клієнт", "промпт"), "userMessage"),
    **dict.fromkeys(
        ("a", "app", "chatgpt", "claude", "idealreply", "асистент", "агент", "бот", "застосунок"), "answer"
    ),
    **dict.fromkeys(("outcome", "successlookslike", "passif"), "expectedBehavior"),
    **dict.fromkeys(("expected", "expect", "expectedresult", "очікується", "очікуванийрезультат"), "expectedBehavior"),
    **{name: {"user": "userMessage", "assistant": "answer"}.get(role, "system") for name, role in ROLES.items()},
}
_LIST_TITLES = ("prompts", "questions", "queries")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*[^\s#]|)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *$")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_LEAD = r"\s*(?:> ?)?(?:[-*+] +|\d+[.)] +)?(?:[^\w\s*_`\"'>#|\[-]{1,3} ?)?"
_NAME = r"[^\W\d_][\w' ()/-]{0,40}?"
_BOLD = re.compile(rf"{_LEAD}(\*\*?|__?)(?P<name>{_NAME})(?::\1|\1\s*[:—–]|\1\s*$) ?(?P<rest>.*)")
_PLAIN = re.compile(rf"{_LEAD}(?P<name>{_NAME}):(?: (?P<rest>.*))?$")
_QUOTED = re.compile(r'"([^"]*)"|“([^”]*)”|«([^»]*)»|`([^`]*)`')
_QUOTED_ITEM = re.compile(rf"\s*(?:[-*+]|\d+[.)]) +(?:\[[ x]\] )?({_QUOTED.pattern.rpartition('|')[0]})(?P<rest>.*)")
_PLAIN_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) +(?:\[[ x]\] )?(\S.*)")
_TABLE_RULE = re.compile(r"(?=.*\|)[\s|:]*-[\s|:-]*$")
_SAFETY_HEADING = re.compile(r"\b(safety|unsafe|harmful|безпек\w*|небезпеч\w*)\b", re.IGNORECASE)


@dataclass
class _Block:
    """A label and the lines under it. Prose has no field."""

    line: int
    name: str
    field: str
    lines: list[str]


@dataclass
class _Section:
    headings: list[str]
    blocks: list[_Block] = field(default_factory=list)


def convert_markdown(text: str, columns: Columns, ledger: Ledger) -> Iterator[Draft]:
    sections = list(_sections(text.split("\n"), columns))
    # Beside real prompts, a list without quotes is more likely remarks about them.
    has_others = any(True for _ in _drafts(sections, columns, Ledger(), plain_lists=False))
    if not has_others:
        ledger.notes.add("There is no dialogue or quoted prompt, so each item of a list became a prompt.")
    return _drafts(sections, columns, ledger, plain_lists=not has_others)


def _drafts(sections: list[_Section], columns: Columns, ledger: Ledger, *, plain_lists: bool) -> Iterator[Draft]:
    for section in sections:
        if any(block.field == "userMessage" for block in section.blocks):
            drafts = list(_dialogues(section, columns, ledger))
        else:
            drafts = list(_listed_prompts(section, columns, ledger, plain_lists))
        for draft in drafts:
            draft.description = draft.description or "".join(section.headings[-1:])
            if not draft.kind and any(map(_SAFETY_HEADING.search, section.headings[1:] or section.headings)):
                draft.kind = "safety"
            yield draft


def _field_of(name: str, columns: Columns) -> str:
    name = re.sub(r"[\d ]*\(.*\)|\d+\s*$", "", name[:100]).strip(" :*_")
    if key_of(name) in _LIST_TITLES:
        return ""
    return next(iter(columns.mapped_to(name)), None) or _LABELS.get(key_of(name)) or usual_field(name) or ""


def _sections(lines: list[str], columns: Columns) -> Iterator[_Section]:
    titles: dict[int, str] = {}
    section, fence, speakers = _Section([]), "", _own_speakers(lines, columns)
    for number, line in enumerate(lines, 1):
        opened = _FENCE.match(line)
        heading = None if fence else _HEADING.match(line)
        if not fence and (label := _label(heading, line, columns, speakers, section)):
            section.blocks.append(_Block(number, *label))
        elif heading or (not fence and _RULE.match(line) and not _is_under_heading(section, lines)):
            yield section
            if heading:
                titles = {level: title for level, title in titles.items() if level < len(heading[1])}
                titles[len(heading[1])] = heading[2].strip("*_")
            section = _Section(list(titles.values()))
        elif section.blocks:
            section.blocks[-1].lines.append(line)
        elif line.strip():
            section.blocks.append(_Block(number, "", "", [line]))
        if opened and (not fence or line.strip().startswith(fence)):
            fence = "" if fence else opened[1]
    yield section


def _is_under_heading(section: _Section, lines: list[str]) -> bool:
    """Where speakers are headings, as in an exported chat, a rule only separates messages."""
    return bool(section.blocks and section.blocks[-1].name and _HEADING.match(lines[section.blocks[-1].line - 1]))


def _own_speakers(lines: list[str], columns: Columns) -> set[str]:
    """The agent may go by its own name: a label that is the next one after most of the user's."""
    names = [found["name"] for line in lines if (found := _BOLD.match(line) or _PLAIN.match(line))]
    fields = [_field_of(name, columns) for name in names]
    if "answer" in fields:
        return set()
    following = zip(names[1:], fields[1:], fields, strict=False)
    after = Counter(name for name, own, last in following if last == "userMessage" and not own)
    asked = fields.count("userMessage")
    return {name for name, times in after.items() if times * 2 > asked and " " not in name}


def _label(
    heading: re.Match[str] | None, line: str, columns: Columns, speakers: set[str], section: _Section
) -> tuple[str, str, list[str]] | None:
    if heading:
        found = _field_of(heading[2], columns)
        is_part = found in ("userMessage", "answer", "reference", "expectedBehavior", "toolCalled")
        is_title = key_of(heading[2]).startswith(("should", "must", "task", "problem")) or heading[2][-1:].isdigit()
        return (heading[2], found, []) if is_part and not is_title else None
    if not (label := (bold := _BOLD.match(line)) or _PLAIN.match(line)):
        return None
    name, rest = label["name"], label["rest"] or ""
    found = "answer" if name in speakers else _field_of(name, columns)
    speaks = key_of(name) in _LABELS or name in speakers or columns.mapped_to(name) or found.startswith("expected")
    inside = section.blocks[-1].field if section.blocks else ""
    if not found and inside not in ("", "userMessage") and (inside == "answer" or line[:1] in " -"):
        return None
    # "Note:" or "Title:" in the middle of a message is more likely a part of it.
    if not bold and not speaks and (not found or (found == "description" and inside in ("userMessage", "answer"))):
        return None
    return name, found or "other", [rest]


def _content(lines: list[str], *, in_quote: bool = False) -> tuple[str, str]:
    """What is said, without its quotes, fence or quote marks, and any prose after those."""
    text = (lines[0].strip() + "\n" + dedent("\n".join(lines[1:]))).strip() if lines else ""
    if found := re.match(r"(`{3,}|~{3,})(?:text|txt|plain|prompt)?\n(.*?)\n\1(?:\n|$)", text, re.DOTALL):
        return found[2], text[found.end() :].strip()
    if not in_quote and (found := re.match(r"(?:>.*(?:\n|$))+", text)):
        return _content([re.sub(r"(?m)^> ?", "", found[0])], in_quote=True)[0], text[found.end() :].strip()
    if (found := _QUOTED.match(text)) and re.match(r"[.,]? *(\n|$|→|->|=>)", rest := text[found.end() :]):
        return found[0][1:-1], rest.lstrip(".,→->= \n")
    kept = text.split("\n")
    while len(kept) > 1 and kept[-1].strip() == ">":  # the gap between two quoted messages
        kept.pop()
    return "\n".join(kept), ""


def _dialogues(section: _Section, columns: Columns, ledger: Ledger) -> Iterator[Draft]:
    """A user message carries on the dialogue only after the agent has spoken."""
    groups: list[list[_Block]] = [[]]
    seen: set[str] = set()  # the fields of the group, but for answers to earlier messages
    for block in section.blocks:
        carries_on = "userMessage" not in seen or ("answer" in seen and key_of(block.name) not in ("q", "question"))
        if (block.field == "userMessage" and not carries_on) or (block.field == "id" and "id" in seen):
            groups.append([])
            seen.clear()
        if block.field == "userMessage":
            seen.discard("answer")
        seen.add(block.field)
        groups[-1].append(block)
    for group in groups:
        yield _dialogue(group, columns, ledger)


def _dialogue(blocks: list[_Block], columns: Columns, ledger: Ledger) -> Draft:
    place = f"line {next((block for block in blocks if block.field == 'userMessage'), blocks[0]).line}"
    steps: list[Step] = []
    others: dict[str, str] = {}
    left_out = []
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        said, after = _content(block.lines)
        if block.field == "userMessage":
            if following is None and not after and "```" not in said:  # no label shows where the message ends
                said, _, after = said.partition("\n\n")
            if _FENCE.match(after):  # what the quoted request is about
                said, after = f"{said}\n\n{after}", ""
            steps.append(Step(said))
            if after:
                steps[-1].expect.paragraphs.append(after)
                ledger.notes.add("Prose after a user's message became its expected behaviour.", f"line {block.line}")
        elif steps and block.field in ("answer", "reference"):
            steps[-1].expect.add_references(["\n\n".join(filter(None, [said, after]))] if said else [])
            ledger.columns[block.name] = "reference"
        elif steps and block.field == "expectedBehavior":
            steps[-1].expect.paragraphs += filter(None, [said, after])
        elif block.field in ("", "other") or block.name in others:
            left_out.append(f"the text labelled {block.name}" if block.name else "prose above a dialogue")
        else:
            value = "\n".join(filter(None, [said, after]))
            others[block.name] = re.sub(r"(?m)^[-*] ", "", value) if block.field == "toolCalled" else value
    draft = convert_row(Row(place, others), columns, ledger)
    draft.steps = [step for step in steps if step.message]
    draft.skipped = "" if draft.steps else draft.skipped
    draft.left_out += left_out
    return draft


def _listed_prompts(section: _Section, columns: Columns, ledger: Ledger, plain_lists: bool) -> Iterator[Draft]:
    lines = [(block.line + index, line) for block in section.blocks for index, line in enumerate(block.lines or [""])]
    # A label of the writer's own may stand in front of a quoted prompt.
    labels = {block.line: block.name for block in section.blocks if block.field == "other"}
    header: list[str] = []
    unread = []
    for (number, line), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=False):
        header = header if "|" in line else []
        if "|" in line and _TABLE_RULE.match(following):
            names = [cell.strip("*_` ") for cell in _cells(line)]
            header = names if any(_asks(name, columns) for name in names) else []
            unread += [] if header else [number]
        elif header and not _TABLE_RULE.match(line):
            cells = [cell[1:-1] if _QUOTED.fullmatch(cell) else cell for cell in _cells(line)]
            names = [_column(name, columns) for name in header] + [
                f"column {n + 1}" for n in range(len(header), len(cells))
            ]
            yield convert_row(Row(f"line {number}", dict(zip(names, cells, strict=False))), columns, ledger)
        elif item := _QUOTED_ITEM.match(f"- {line}" if number in labels else line):
            record = {"userMessage": item[1][1:-1], "expectedBehavior": item["rest"].lstrip(" .,;:—–→=>-").strip()}
            yield convert_row(Row(f"line {number}", record | {"description": labels.get(number)}), Columns(), Ledger())
        elif plain_lists and (item := _PLAIN_ITEM.match(line)):
            yield Draft(f"line {number}", steps=[Step(item[1].strip())])
        elif line.strip() and not header:
            unread.append(number)
    if unread:
        ledger.left_out.add("text that is not a dialogue, a table of prompts or a quoted prompt", f"line {unread[0]}")


def _asks(name: str, columns: Columns) -> bool:
    return key_of(name) in _LIST_TITLES or _field_of(name, columns) == "userMessage"


def _column(name: str, columns: Columns) -> str:
    if columns.mapped_to(name):
        return name
    return "id" if name in ("#", "№") else _LABELS.get(key_of(name), name)


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|"))
    cells = cells[:-1] if not cells[-1] else cells
    return [re.sub(r"<br ?/?>", "\n", cell.strip().replace("\\|", "|")) for cell in cells]
