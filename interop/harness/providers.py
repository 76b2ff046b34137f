"""What each model API is known to refuse in a tool, from its documentation, SDK and errors."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from anthropic.types import ToolParam
from google.genai.types import FunctionDeclaration
from jsonschema import Draft202012Validator
from openai.types.chat import ChatCompletionFunctionTool
from openai.types.responses import FunctionTool
from pydantic import TypeAdapter

Json = dict[str, Any]

ANTHROPIC_TOOL: TypeAdapter[ToolParam] = TypeAdapter(ToolParam)
CORE = {"type", "description", "enum", "properties", "required", "items", "anyOf"}
BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6"}


def nodes(schema: object) -> Iterator[Json]:
    """Yields a schema and each of its subschemas."""
    if not isinstance(schema, dict):
        return
    yield schema
    children = [schema.get(key) for key in ("items", "additionalProperties", "not", "if", "then")]
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        children += schema.get(key, [])
    for key in ("properties", "patternProperties", "$defs"):
        children += schema.get(key, {}).values()
    for child in children:
        yield from nodes(child)


def common(name: str, schema: Json) -> list[Json]:
    assert re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_-]{0,63}", name)
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and "properties" in schema
    assert not {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"} & set(schema)
    for node in nodes(schema):
        assert not {"$schema", "definitions"} & set(node)
        assert "array" not in node.get("type", "") or "items" in node
        assert "type" not in node or set(node.get("required", [])) <= set(
            node.get("properties", {})
        )
        assert "$ref" not in node or node["$ref"].removeprefix("#/$defs/") in schema["$defs"]
    return list(nodes(schema))


def function(tool: Json) -> list[Json]:
    found = common(tool["name"], tool["parameters"])
    for node in found if tool.get("strict") else []:
        extra = {"additionalProperties", "pattern", "format", "multipleOf"}
        assert set(node) <= CORE | BOUNDS | extra | {"exclusiveMinimum", "exclusiveMaximum"}
        assert "type" in node or "anyOf" in node
        assert node.get("format", "uuid") in STRICT_FORMATS | {"uuid"}
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert set(node["required"]) == set(node["properties"])
    return found


def chat(tool: Json) -> list[Json]:
    ChatCompletionFunctionTool.model_validate(tool, strict=True)
    return function(tool["function"])


def responses(tool: Json) -> None:
    FunctionTool.model_validate(tool, strict=True)
    assert isinstance(tool["strict"], bool)
    function(tool)


def anthropic(tool: Json) -> None:
    ANTHROPIC_TOOL.validate_python(tool)
    for node in common(tool["name"], tool["input_schema"]):
        assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in node.get("properties", {}))


def gemini(tool: Json) -> None:
    assert FunctionDeclaration.model_validate(tool).parameters is None
    for node in common(tool["name"], tool["parametersJsonSchema"]):
        assert set(node) <= CORE | BOUNDS | {"format", "additionalProperties"}


def gemini_openapi(tool: Json) -> None:
    assert FunctionDeclaration.model_validate(tool).parameters_json_schema is None
    for node in common(tool["name"], tool["parameters"]) if "parameters" in tool else []:
        extra = {"format", "nullable", "minLength", "maxLength", "pattern", "default"}
        assert set(node) <= CORE | BOUNDS | extra
        assert node["type"] in ("string", "number", "integer", "boolean", "array", "object")
        assert all(isinstance(value, str) for value in node.get("enum", []))
        assert (node["type"] == "object") == bool(node.get("properties"))
        assert all(re.fullmatch(r"[a-zA-Z_]\w{0,63}", key) for key in node.get("properties", {}))


def moonshot(tool: Json) -> None:
    for node in chat(tool):
        assert not {"nullable", "title", "format", "prefixItems", "exclusiveMinimum"} & set(node)
        assert all(
            ("type" in each) != ("anyOf" in each) for each in node.get("properties", {}).values()
        )
        assert node.get("type") != "null" and (node.get("type") != "object" or "required" in node)
        assert len({type(value) for value in node.get("enum", [])}) <= 1
        assert not {None, ""} & set(node.get("enum", []))


def llama_cpp(tool: Json) -> None:
    for node in chat(tool):
        assert not {"pattern", "format"} & set(node) and isinstance(node.get("type", ""), str)
        assert max(node.get("maxLength", 0), node.get("maxItems", 0)) < 2000
        assert node.get("type") != "object" or "properties" in node


def xai(tool: Json) -> None:
    assert not any("/" in str(value) for node in chat(tool) for value in node.get("enum", []))


def fireworks(tool: Json) -> None:
    assert not any({"$ref", "default"} <= set(node) for node in chat(tool))


RULES: dict[str, Callable[[Json], object]] = {
    "openai": chat,
    "openai-strict": chat,
    "openai-responses": responses,
    "openai-responses-strict": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "gemini-openapi": gemini_openapi,
    "moonshot": moonshot,
    "llama-cpp": llama_cpp,
    "xai": xai,
    "fireworks": fireworks,
}
