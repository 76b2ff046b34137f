"""A seeded property test: whatever is odd in one tool, the official clients get the whole list."""

import copy
import json
import random
from pathlib import Path
from typing import Any

import pytest

from harness.clients import Client
from harness.gateway import ADMIN_TOKEN, serve
from harness.mocks import mock, usual
from harness.raw import Json, RawClient

TOOLS = 1500
LEAF: Json = {"type": "string", "pattern": "^[a-z]+$"}
SCHEMA: Json = {
    "type": "object",
    "properties": {"a": LEAF, "b": {"type": "array", "items": {"$ref": "#/$defs/c"}}},
    "required": ["a"],
    "$defs": {"c": {"anyOf": [LEAF, {"type": "object", "additionalProperties": LEAF}]}},
}
SOUND: Json = {
    "title": "Sound",
    "description": "Has every member",
    "icons": [{"src": "data:,", "sizes": ["any"], "theme": "dark"}],
    "inputSchema": SCHEMA,
    "outputSchema": SCHEMA,
    "annotations": {"title": "Sound", "readOnlyHint": True, "destructiveHint": False},
    "execution": {"taskSupport": "optional"},
    "_meta": {"x": 1.50},
}
KEYWORDS = """
    $anchor $async $comment $defs $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref
    $schema additionalItems additionalProperties allOf anyOf const contains default definitions
    dependencies dependentRequired dependentSchemas discriminator else enum exclusiveMaximum format
    formatMinimum id if items maxContains maxItems minLength minimum multipleOf not nullable oneOf
    pattern patternProperties prefixItems properties propertyNames required then type
    unevaluatedItems unevaluatedProperties uniqueItems x-other
""".split()  # noqa: SIM905
TEXTS = r"""
    # #/$defs/c #/$defs/gone #/properties/a #/properties #/required #a a 1a other.json urn:x
    https://a.test/s#x http://json-schema.org/draft-04/schema# int null object true date
    (?P<a>b) (?i)a (?i:a) \A\w+\Z ^\_$ [\w-.] a{ ( \p{Han} \p{L} (?<=a)b a++ [[:alpha:]] \- %
""".split()  # noqa: SIM905
VALUES: list[Any] = [
    *[None, True, False, 0, -1, 2.5, "", "cut \ud83d", [], {}, [None], [1, "a"], [[]], ["int"]],
    *[[{}], [True], {"a": None}, {"a": ["b"]}, {"a": "b"}, {"(": {}}, {"$ref": "#"}, {"$id": "a"}],
    *[{"$anchor": "a"}, {"a": {"$id": "urn:x"}}, {"$anchor": "1"}],
    *TEXTS,
]


def objects(value: object) -> list[Json]:
    """Every object within a value."""
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return ([value] if isinstance(value, dict) else []) + [it for v in inner for it in objects(v)]


def odd_tool(seed: int) -> Json:
    chance, tool = random.Random(seed), json.loads(json.dumps(SOUND))
    for _ in range(chance.randint(1, 3)):
        is_in_output = isinstance(tool["outputSchema"], dict) and chance.random() < 0.7
        target = chance.choice(objects(tool["outputSchema"] if is_in_output else tool))
        key = chance.choice(KEYWORDS if is_in_output or not target else list(target))
        target[key] = copy.deepcopy(chance.choice(VALUES))
    return dict(tool, name=f"t{seed}")


@pytest.mark.parametrize(
    "client",
    [
        Client("typescript1", "legacy"),
        Client("typescript2", "legacy"),
        Client("typescript2", "modern"),
        Client("python1", "legacy"),
        Client("python2", "legacy"),
        Client("python2", "modern"),
    ],
    ids=str,
)
def test_no_odd_tool_costs_a_client_its_list(tmp_path: Path, client: Client) -> None:
    sound = dict(SOUND, name="sound")
    tools = [sound, *map(odd_tool, range(TOOLS))]
    with mock(lambda request: usual(request, tools)) as server:
        config = {"mcp_servers": {"s": {"url": server.url, "prefix": ""}}}
        with serve(tmp_path, config) as gateway:
            listed = client.run(gateway, {}).tools
            raw = RawClient(ADMIN_TOKEN).initialize(gateway.url)
            with raw.send(gateway.url, "tools/list", {}) as response:
                assert json.dumps(sound).encode() in response.read()
    # Only a tool whose input cannot be an object is withheld.
    assert len(listed) > 0.97 * TOOLS and "sound" in listed
