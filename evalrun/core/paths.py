"""JSONPath, as people write it in response mappings and checks."""

import re
from functools import cache
from typing import Any


class JsonPath:
    def __init__(self, text: str):
        import jsonpath

        if not text.strip():
            raise ValueError("the path is empty; write one such as $.reply.text")
        try:
            self._query = jsonpath.compile(text.strip())
        except (jsonpath.JSONPathError, re.error, RecursionError) as error:
            raise ValueError(f"{text} is not a JSONPath: {str(error).splitlines()[0]}") from None
        self.text = text
        # Whether it names one place, as $.a[0] does, and not several, as $.a[*] does.
        self.singular = isinstance(self._query, jsonpath.JSONPath) and self._query.singular_query()

    def findall(self, data: Any) -> list[Any]:
        """Every value that the path selects. Raises ValueError if the data cannot be searched."""
        import jsonpath

        if isinstance(data, str):
            # The library would parse text as a document of its own.
            return [data] if str(self._query) == "$" else []
        try:
            return list(self._query.findall(data))
        except jsonpath.JSONPathError as error:
            raise ValueError(f"{self.text} cannot be followed: {str(error).splitlines()[0]}") from None


@cache
def compile_path(text: str) -> JsonPath:
    """Raises ValueError on a bad path."""
    return JsonPath(text)
