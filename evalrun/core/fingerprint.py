"""The one hash behind every "is this still the same?"."""

import hashlib
from typing import Any

import msgspec

_encode = msgspec.json.Encoder(order="sorted").encode


def fingerprint(value: Any, length: int = 12) -> str:
    """A short digest of any JSON-like value. Key order is no change."""
    return hashlib.sha256(_encode(value)).hexdigest()[:length]
