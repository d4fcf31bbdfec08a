import io
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from evalrun.core.errors import InputError
from evalrun.core.values import typed
from evalrun.suite.documents import parse_json, parse_yaml, split_front_matter

FILE = Path("file")
# YAML emitters fold these into other line breaks or escape them in ways of their own.
words = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp", "Cn"], exclude_characters="\ufeff"))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | words,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(words.filter(lambda key: key != "<<"), inner, max_size=4)
    ),
    max_leaves=12,
)
PIECES = [
    "---",
    "...",
    "\n",
    " ",
    "\t",
    "a",
    ": ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ",",
    '"',
    "'",
    "&x ",
    "*x",
    "<<",
    "!",
    "|",
]
PIECES += ["? ", "#", "%YAML 9.9", "\\u", "\\U", "d83d", "ffffffff", "1e999", "\x00", "é", "!!set ", ">"]
debris = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(values, st.booleans())
def test_yaml_gives_back_what_was_written(value, flow):
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = flow, 10_000
    yaml.dump([value], text)
    assert typed(parse_yaml(text.getvalue(), FILE)) == [value]


@given(values)
def test_json_reads_the_same_as_json_and_as_yaml(value):
    text = json.dumps([value], indent=1)
    assert typed(parse_json(text, FILE)) == typed(parse_yaml(text, FILE)) == [value]


@settings(max_examples=1500)
@given(debris)
def test_debris_is_read_or_refused_with_a_line(text):
    for read in (parse_yaml, parse_json, lambda text, file: split_front_matter(f"---\n{text}", file)):
        try:
            read(text, FILE)
        except InputError as error:
            assert 1 <= error.line <= text.count("\n") + 3


@given(st.text())
def test_the_body_after_front_matter_is_untouched(body):
    front, rest = split_front_matter(f"---\na: 1\n---\n{body}", FILE)
    assert (typed(front.data), rest) == ({"a": 1}, body)
    assert split_front_matter(f"x{body}", FILE) == (None, f"x{body}")
