"""Writes the generated parts of the manual's references for commands and config keys.

Usage: scripts/interop --references

A page marks each part with `<!-- generated: NAME -->` and `<!-- end -->`. The commands come from
`mcpool … --help`, and the keys from `mcpool config schema`. `references.toml` adds the defaults
and the links that the schema lacks.
"""

import json
import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PAGES = [HERE.parent / "docs/reference" / name for name in ["cli.md", "config.md"]]
PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)
MIB = 1024 * 1024

Schema = dict[str, Any]
Row = tuple[str, ...]
Notes = dict[str, dict[str, str]]


def mcpool(*arguments: str) -> str:
    """What the binary prints for a user who has no config and has set no variable."""
    with tempfile.TemporaryDirectory() as home:
        command = [os.environ["MCPOOL_BIN"], *arguments]
        env = {"MCPOOL_HOME": home}
        return subprocess.run(command, env=env, text=True, capture_output=True, check=True).stdout


def escaped(text: str) -> str:
    """`text` with the characters that Markdown would take for HTML escaped, outside code spans."""
    pieces = text.split("`")
    pieces[::2] = [piece.replace("<", "&lt;") for piece in pieces[::2]]
    return "`".join(pieces)


def table(heading: Row, rows: Iterable[Row]) -> str:
    def line(cells: Row) -> str:
        return "| " + " | ".join(escaped(cell).replace("|", "\\|") for cell in cells) + " |\n"

    return line(heading) + "|---" * len(heading) + "|\n" + "".join(map(line, rows))


@dataclass
class Help:
    """The parts of one command's `--help`."""

    path: tuple[str, ...]
    summary: str
    usage: str
    subcommands: list[str]
    #: Each argument and flag, with its description.
    parameters: list[Row]
    #: The paragraphs that follow the flags, such as examples.
    closing: list[str]

    @property
    def name(self) -> str:
        return " ".join(self.path)


def entries(section: str) -> list[Row]:
    """The terms of a section of the help, each with its description on one line."""
    found: list[list[str]] = []
    for line in section.splitlines()[1:]:
        if re.match(r" {2,6}\S", line):
            found.append(re.split(r" {2,}", line.strip(), maxsplit=1))
        else:
            found[-1].append(line.strip())
    return [(term, " ".join(words)) for term, *words in found]


def read_help(path: tuple[str, ...]) -> Help:
    # `-h` would leave out the longer descriptions.
    text = mcpool(*path, "--help").strip()
    summary, _, rest = text.partition("\n\nUsage: ")
    usage, *sections = re.split(r"\n\n(?=\S)", rest)
    read = Help(path, " ".join(summary.split()).rstrip("."), usage, [], [], [])
    for section in sections:
        if section.startswith("Commands:"):
            read.subcommands = [name for name, _ in entries(section) if name != "help"]
        elif section.startswith(("Arguments:", "Options:")):
            read.parameters += entries(re.sub(r"\n\s*\n", "\n", section))
        else:
            read.closing.append(section)
    return read


def descendants(command: Help) -> Iterator[Help]:
    for name in command.subcommands:
        child = read_help((*command.path, name))
        yield child
        yield from descendants(child)


def parameter_table(parameters: Iterable[Row]) -> str:
    def row(term: str, description: str) -> Row:
        description = re.sub(r"\[env: (\w+)=\]", r"[variable: `\1`]", description)
        return f"`{term}`", re.sub(r"\[([a-z][^:\]]*: [^\]]*)\]", r"(\1)", description)

    return table(("Argument", "Meaning"), (row(*parameter) for parameter in parameters))


def command_section(command: Help, common: list[Row]) -> str:
    parts = [f"{'#' * (len(command.path) + 2)} `{command.name}`\n"]
    parts.append(f"{escaped(command.summary)}.\n")
    parts.append(f"```text\n{command.usage}\n```\n")
    if own := [parameter for parameter in command.parameters if parameter not in common]:
        parts.append(parameter_table(own))
    for paragraph in command.closing:
        parts.append(f"```text\n{paragraph}\n```\n" if "\n" in paragraph else f"{paragraph}\n")
    return "\n".join(parts)


def command_parts() -> dict[str, str]:
    root = read_help(())
    commands = list(descendants(root))
    overview = [
        (f"[`{command.name}`](#{command.name})", command.summary)
        for command in commands
        if len(command.path) == 1
    ]
    return {
        "overview": table(("Command", "Does"), overview),
        "flags": parameter_table(root.parameters),
        "commands": "\n".join(command_section(command, root.parameters) for command in commands),
    }


def type_name(schema: Schema) -> str:
    """A few words for the values that `schema` allows."""
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(type_name, schema["anyOf"]))
    kind = schema.get("type", "")
    if kind == ["number", "string"]:
        return "size or duration"
    names = {"object": "map", "array": "list", "string": "text"}
    first: str = kind[0] if isinstance(kind, list) else kind
    return names.get(first, first)


def keys(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Schema]]:
    """Each key of `schema` at any depth, by its dotted name."""
    for branch in schema.get("anyOf", [schema]):
        for name, value in branch.get("properties", {}).items():
            yield prefix + name, value
            yield from keys(value, f"{prefix}{name}.")


def shown_default(defaults: object, name: str) -> str:
    """The default of a top-level key, if `config show` has it."""
    for step in name.split("."):
        defaults = defaults.get(step) if isinstance(defaults, dict) else None
    if isinstance(defaults, bool | str):
        return "`" + json.dumps(defaults).strip('"') + "`"
    if isinstance(defaults, int | float):
        return f"{defaults // MIB}MiB" if defaults and defaults % MIB == 0 else f"{defaults:.10g}"
    return ""


def key_table(found: dict[str, Schema], notes: Notes, defaults: Schema) -> str:
    if gone := notes.keys() - found.keys():
        raise SystemExit(f"references.toml has notes on keys that do not exist: {sorted(gone)}")

    def row(name: str, schema: Schema) -> Row:
        note = notes.get(name, {})
        # The schema gives sizes and durations the same type.
        amount = "size" if name.endswith("bytes") else "duration"
        kind = type_name(schema).replace("size or duration", amount)
        meaning = f"{schema.get('description', '')} {note.get('more', '')}".strip()
        return f"`{name}`", kind, note.get("default") or shown_default(defaults, name), meaning

    return table(("Key", "Value", "Default", "Meaning"), (row(*key) for key in found.items()))


def key_parts() -> dict[str, str]:
    schema = json.loads(mcpool("config", "schema"))
    defaults = json.loads(mcpool("config", "show", "--json"))
    notes = tomllib.loads((HERE / "references.toml").read_text())
    agent, server = (dict(keys(schema["definitions"][name])) for name in ["agent", "server"])
    top = {name: value for name, value in keys(schema) if name not in agent}
    return {
        "agent": key_table(agent, notes["agent"], defaults),
        "top": key_table(top, notes["top"], defaults),
        "server": key_table(server, notes["server"], {}),
    }


def generate() -> dict[Path, str]:
    """Each page as it should be."""
    parts = command_parts() | key_parts()
    return {
        page: PART.sub(lambda it: f"{it[1]}\n{parts[it[2]]}\n{it[3]}", page.read_text())
        for page in PAGES
    }


if __name__ == "__main__":
    for page, text in generate().items():
        page.write_text(text)
