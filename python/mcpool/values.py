"""What servers list, and what they return."""

import json
import os
from typing import Any, NamedTuple

from mcpool import _native
from mcpool._json import Json, encode


class Tool(NamedTuple):
    """A tool of one server."""

    name: str
    """Its name among all the agent's tools, such as `git__git_log`."""
    server: str
    own_name: str
    """The server's own name for it."""
    description: str
    input_schema: Json
    definition: Json
    """The whole MCP tool object."""


class Resource(NamedTuple):
    """A resource of one server, or with a URI template as its `uri`, a family of them."""

    uri: str
    server: str
    name: str
    description: str
    mime_type: str | None
    definition: Json


class Prompt(NamedTuple):
    """A prompt of one server."""

    name: str
    """Its name among all the agent's prompts."""
    server: str
    own_name: str
    description: str
    arguments: list[Json]
    definition: Json


def tools_from(text: str) -> list[Tool]:
    def tool(server: str, name: str, definition: Json) -> Tool:
        about, schema = definition.get("description") or "", definition.get("inputSchema") or {}
        return Tool(definition["name"], server, name, about, schema, definition)

    return [tool(**item) for item in json.loads(text)]


def resources_from(text: str) -> list[Resource]:
    def resource(server: str, name: str, definition: Json) -> Resource:
        uri = definition.get("uri") or definition.get("uriTemplate") or name
        title, about = definition.get("name") or "", definition.get("description") or ""
        return Resource(uri, server, title, about, definition.get("mimeType"), definition)

    return [resource(**item) for item in json.loads(text)]


def prompts_from(text: str) -> list[Prompt]:
    def prompt(server: str, name: str, definition: Json) -> Prompt:
        about, arguments = definition.get("description") or "", definition.get("arguments") or []
        return Prompt(definition["name"], server, name, about, arguments, definition)

    return [prompt(**item) for item in json.loads(text)]


class Image(NamedTuple):
    mime_type: str
    base64: str


class Rendered(NamedTuple):
    """A result or a failure, as a model should read it."""

    text: str
    is_error: bool
    images: list[Image]


def rendered_from(text: str) -> Rendered:
    value = json.loads(text)
    return Rendered(value["text"], value["is_error"], [Image(*it) for it in value["images"]])


class Result:
    """What a tool returned. It is parsed only when it is read."""

    __slots__ = ("_native", "_parsed")

    def __init__(self, native: _native.ToolResult) -> None:
        self._native = native
        self._parsed: Json | None = None

    @property
    def text(self) -> str:
        """The text blocks, one to a line."""
        return self._native.text()

    @property
    def is_error(self) -> bool:
        """Whether the tool reports a failure of its own."""
        return self._native.is_error()

    @property
    def json(self) -> str:
        """The MCP result object, exactly as the server wrote it."""
        return self._native.json()

    @property
    def raw(self) -> Json:
        """The MCP result object, parsed."""
        if self._parsed is None:
            self._parsed = json.loads(self._native.json())
        return self._parsed

    @property
    def structured(self) -> Any:
        """`structuredContent`, or None."""
        return self.raw.get("structuredContent")

    @property
    def content(self) -> list[Json]:
        """The content blocks."""
        return self.raw.get("content") or []

    @property
    def meta(self) -> Json:
        """`_meta`."""
        return self.raw.get("_meta") or {}

    def render(
        self, *, max_chars: int | None = None, media_dir: str | os.PathLike[str] | None = None
    ) -> Rendered:
        """The result as a toolset gives it to a model."""
        options = encode({"max_chars": max_chars, "media_dir": media_dir})
        return rendered_from(self._native.render(options))

    def __repr__(self) -> str:
        return f"<Result is_error={self.is_error} text={self.text[:200]!r}>"


class ResourceResult(NamedTuple):
    """What reading a resource gave."""

    raw: Json

    @property
    def contents(self) -> list[Json]:
        return self.raw.get("contents") or []

    @property
    def text(self) -> str:
        """The texts among its contents, one to a line."""
        return _texts(self.contents)


class PromptResult(NamedTuple):
    """A prompt that has been filled in."""

    raw: Json

    @property
    def messages(self) -> list[Json]:
        return self.raw.get("messages") or []

    @property
    def text(self) -> str:
        """The texts of its messages, one to a line."""
        return _texts([message.get("content") for message in self.messages])


def _texts(items: list[Any]) -> str:
    texts = (item.get("text") for item in items if isinstance(item, dict))
    return "\n".join(text for text in texts if isinstance(text, str))
