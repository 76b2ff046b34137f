"""Python values as JSON text. Everything crosses to Rust as text, so big integers stay exact."""

import json
import os
from collections.abc import Mapping
from typing import Any

from mcpool.errors import InvalidRequestError

Json = dict[str, Any]


def _plain(value: Any) -> Any:
    """The JSON form of a mapping, a path, or a pydantic model such as a model API's response."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


def encode(value: Any) -> str:
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequestError(f"this cannot be sent as JSON: {error}") from error
