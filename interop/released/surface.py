"""Lists what the binary offers its users: flags, config keys, routes, metrics and JSON fields.

Each fact is one line of text, worded so that adding something never removes a line.
"""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN
from harness.postgres import Postgres
from harness.raw import Json, RawClient, http
from released import oauth_server
from released.config_keys import CONFIGS
from released.installation import DEMO, Installation, RunningGateway

# The commands and aliases that no help text lists.
HIDDEN_COMMANDS = ["daemon", "demo-server", "keys add"]
FLAG = re.compile(r"^ +(?:(-\w), )?(--[\w-]+)( <.*?>)?(?:  +(.*))?$")
ARGUMENT = re.compile(r"^  ([<\[]).*?[>\]](\.\.\.)?(?:  +(.*))?$")
# The schemas that many routes share. Their fields are listed once.
CONFIG_SCHEMAS = ("#/components/schemas/agent", "#/components/schemas/server")
JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}


def surface(folder: Path, postgres: Postgres) -> set[str]:
    facts = set(_command_facts(Installation(folder / "commands")))
    facts.update(_config_facts(Installation(folder / "config")))
    with oauth_server.oauth_server():
        facts.update(_Tour(Installation(folder / "tour")).run(postgres))
    return facts


def _command_facts(installation: Installation) -> Iterator[str]:
    commands = ["", *HIDDEN_COMMANDS]
    while commands:
        command = commands.pop()
        done = installation.run(*command.split(), "-h")
        if done.returncode != 0:
            continue
        name, section, arguments = f"command mcpool {command}".strip(), "", 0
        yield name
        if "[COMMAND]" in done.stdout:
            yield f"{name}: its subcommand is optional"
        # A long description starts on a line of its own.
        for line in re.sub(r"\n {10,}", "  ", done.stdout).splitlines():
            if not line.startswith(" "):
                section = line
            elif section == "Commands:" and line.split()[0] != "help":
                commands.append(f"{command} {line.split()[0]}".strip())
            elif section == "Options:" and (flag := FLAG.match(line)):
                short, long, value, description = flag.groups()
                yield f"{name} {long}{' VALUE' if value else ''}"
                if short:
                    yield f"{name} {long}: is also {short}"
                yield from _value_facts(f"{name} {long}", description or "")
            elif section == "Arguments:" and (argument := ARGUMENT.match(line)):
                bracket, repeats, description = argument.groups()
                arguments += 1
                subject = f"{name} ARGUMENT{arguments}"
                yield subject
                if bracket == "[":
                    yield f"{subject}: is optional"
                if repeats:
                    yield f"{subject}: repeats"
                yield from _value_facts(subject, description or "")


def _value_facts(subject: str, description: str) -> Iterator[str]:
    for values in re.findall(r"\[possible values: (.*?)\]", description):
        yield from (f"{subject}: may be {value}" for value in values.split(", "))
    for default in re.findall(r"\[default: (\S+)\]", description):
        yield f"{subject}: defaults to {default}"
    for variable in re.findall(r"\[env: (\w+)=", description):
        yield f"{subject}: is also ${variable}"


def _schema_facts(
    schema: object, root: Json, path: str, seen: tuple[str, ...] = ()
) -> Iterator[str]:
    """The field paths of a JSON Schema, with their types. No `$ref` in `seen` is followed."""
    if path:
        yield path
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in seen:
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        yield from _schema_facts(target, root, path, (*seen, reference))
    for part in (it for key in ["allOf", "anyOf", "oneOf"] for it in schema.get(key, [])):
        yield from _schema_facts(part, root, path, seen)
    types = schema.get("type", [])
    for name in [types] if isinstance(types, str) else types:
        if path and name not in ["null", "object", "array"]:
            yield f"{path}: {name}"
    yield from (f"{path}: may be {value}" for value in schema.get("enum", []) if value is not None)
    children = {f".{key}": it for key, it in schema.get("properties", {}).items()}
    children |= {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}
    for step, child in children.items():
        if child is not None and (step != ".*" or isinstance(child, dict)):
            yield from _schema_facts(child, root, path + step, seen)


def _leaves(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Each scalar or empty container of a JSON value, after its path."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _leaves(inner, f"{path}[]")
    else:
        yield path, value


def _field_facts(subject: str, value: object) -> Iterator[str]:
    """The fields of an answer. A field has a second line for its type, unless it is null."""
    for path, leaf in _leaves(value):
        # The schemas of tools are the servers' own.
        if re.search(r"(inputSchema|input_schema)\.", path):
            continue
        steps = re.findall(r"\.[^.\[]+|\[\]", path)
        yield from (f"{subject} {''.join(steps[: at + 1])}" for at in range(len(steps)))
        if type(leaf) in JSON_TYPES:
            yield f"{subject} {path}: {JSON_TYPES[type(leaf)]}"


def _config_facts(installation: Installation) -> Iterator[str]:
    schema = json.loads(installation.run("config", "schema").stdout)
    # An agent's servers have the schema of the top level's, so their keys are listed once.
    for fact in _schema_facts(schema, schema, ""):
        if not re.match(r"\.(agents\.\*\.mcp_servers|(agents\.\*\.)?mcpServers)\.\*\.", fact):
            yield f"config {fact}"
    for name in "cert.pem", "key.pem", ".env":
        (installation.home / name).touch()
    for config in CONFIGS:
        installation.configure(config)
        done = installation.run("config", "check", "--json")
        report = json.loads(done.stdout or "{}")
        assert report.get("ok") and not report["warnings"], done.stderr
        for path, value in _leaves(config):
            yield f"config accepts {re.sub(r'[.]s[0-9]*(?=[.])', '.*', path)} = {json.dumps(value)}"


def _openapi_facts(document: Json) -> Iterator[str]:
    for reference in CONFIG_SCHEMAS:
        others = tuple(it for it in CONFIG_SCHEMAS if it != reference)
        subject = f"openapi {reference.split('/')[-1]} "
        yield from (subject + it for it in _schema_facts({"$ref": reference}, document, "", others))
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"openapi {method.upper()} {path}"
            yield f"{route} is named {operation['operationId']}"
            for schemes in operation.get("security") or [["nothing"]]:
                yield from (f"{route} opens with {scheme}" for scheme in schemes)
            for it in operation.get("parameters", []):
                subject = f"{route} {it['in']} {it['name']}"
                yield from _schema_facts(it["schema"], document, subject)
            bodies = {f"gives {status}": it for status, it in operation["responses"].items()}
            if "requestBody" in operation:
                bodies["takes"] = operation["requestBody"]
            for role, body in bodies.items():
                yield f"{route} {role}"
                schema = body.get("content", {}).get("application/json", {}).get("schema")
                for fact in _schema_facts(schema, document, "", CONFIG_SCHEMAS):
                    yield f"{route} {role} {fact}"


class _Tour:
    """Calls every route and runs every command that prints JSON, and notes what they answer."""

    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.facts: set[str] = set()
        self.gateway: RunningGateway

    def command(self, name: str, *arguments: str, **env: str) -> Any:  # noqa: ANN401
        done = self.installation.run(*name.split(), *arguments, "--json", **env)
        assert done.stdout, f"mcpool {name}: {done.stderr}"
        answer = json.loads(done.stdout)
        self.facts.update(_field_facts(f"json mcpool {name}", answer))
        return answer

    def route(
        self, route: str, body: object = None, token: str = ADMIN_TOKEN, **parameters: str
    ) -> Json:
        method, path = route.split()
        response = self.gateway.request(method, path.format(**parameters), body, token)
        subject = f"route {route} gives {response.status_code}"
        self.facts.add(subject)
        if not response.headers.get("content-type", "").startswith("application/json"):
            return {}
        answer: Json = response.json()
        self.facts.update(_field_facts(subject, answer))
        return answer

    def run(self, postgres: Postgres) -> set[str]:
        self.without_a_gateway()
        # No token is ever presented, so the issuer's keys are never fetched.
        jwt = {"issuer": oauth_server.ORIGIN, "audience": "mcpool", "scopes": ["mcp"]}
        ask = {"tools": "demo__echo", "when": "args.text == 'ask'", "action": "ask", "reason": "a"}
        self.installation.configure(
            {
                "auth": {"jwt": jwt},
                "audit": {"arguments": True},
                "mcp_servers": {"demo": DEMO},
                "policies": [ask, {"tools": "demo__countdown", "action": "deny"}],
            }
        )
        with ThreadPoolExecutor() as background, self.installation.serve() as self.gateway:
            self.agents()
            self.callers()
            self.approvals(background)
            self.pins()
            self.monitoring()
        self.command("store rotate")
        self.command("store copy", **postgres.env(postgres.new_database()))
        return self.facts

    def without_a_gateway(self) -> None:
        home = self.installation.home
        rules = [
            {"tools": "demo__echo", "rewrite": {"set": {"text": "b"}}},
            {"tools": "demo__echo", "redact": "secret"},
            {"tools": "demo__add", "action": "ask", "reason": "why"},
        ]
        servers = {"demo": DEMO, "broken": {"command": "no-such-program"}}
        self.installation.configure({"mcp_servers": servers, "policies": rules, "typo": 1})
        self.command("doctor")
        self.command("config check")
        self.command("policy test", "demo__echo", "text=a", "--result", "a secret")
        self.command("policy test", "demo__add")
        self.installation.configure(
            {"mcp_servers": {"local": DEMO, "remote": oauth_server.ENTRY}, "agents": {"other": {}}}
        )
        self.command("config show")

        self.installation.configure({"mcp_servers": {"demo": DEMO}})
        self.command("tools")
        self.command("call", "demo__add", "a=1", "b=2")
        self.command("list")
        self.command("config path")
        self.command("secret list")
        noisy = {"command": "sh", "args": ["-c", "echo a line >&2; exec mcpool demo-server"]}
        self.installation.configure({"mcp_servers": {"noisy": noisy}})
        self.installation.run("tools")
        self.command("logs", "noisy")

        self.installation.configure({})
        servers = {"new": {"command": "a", "env": {"A": "${UNSET}"}}, "skipped": {"command": ""}}
        (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        self.command("import", "mcp.json", "--point")
        self.command("import --undo")

    def agents(self) -> None:
        secret = DEMO | {"auth": {"type": "secret", "variable": "TOKEN"}}
        spec = {"secrets": {"A": "b"}, "mcp_servers": {"demo": DEMO}}
        for _ in "created", "replaced":
            self.route("PUT /v1/agents/{id}", spec, id="shop")
        self.route("GET /v1/agents")
        self.route("GET /v1/agents/{id}", id="shop")
        self.route("GET /v1/agents/{id}", id="missing")
        servers, login = "/v1/agents/{id}/mcp-servers", "/v1/agents/{id}/mcp-servers/{name}/login"
        self.route(f"POST {servers}", oauth_server.ENTRY | {"name": "account"}, id="shop")
        oauth_server.log_in(self.gateway, "shop", "account")
        self.route(f"DELETE {servers}/{{name}}", id="shop", name="account")
        for _ in "created", "replaced":
            self.route(f"PUT {servers}/{{name}}", secret, id="shop", name="own")
        self.route(f"GET {servers}", id="shop")
        self.route(f"GET {servers}/{{name}}", id="shop", name="own")
        link = self.route(f"POST {login}", id="shop", name="own")["url"]
        self.route("GET /login/{ticket}", ticket=link.split("/")[-1])
        self.route(f"PUT {login}", {"secret": "a"}, id="shop", name="own")
        self.route(f"DELETE {login}", id="shop", name="own")
        self.route("DELETE /v1/agents/{id}/labels?principal=local", id="shop")
        self.route("DELETE /v1/agents/{id}", id="shop")

    def callers(self) -> None:
        request = {"agent": "default", "user": "ann", "expires_in": 3600}
        key = self.route("POST /v1/keys", request | {"name": "a"})
        self.route("DELETE /v1/keys/{id}", id=key["id"])
        self.route("GET /v1/keys")
        key = self.command("keys create", "--user", "ann", "--name", "a", "--expires-in", "1h")
        self.command("keys revoke", key["id"])
        self.command("keys list")

        session = self.route("POST /v1/sessions", request | {"labels": ["a"], "policies": []})
        self.route("GET /v1/sessions")
        self.route("GET /v1/sessions/{id}", id=session["id"])
        bases = {"": "", "/v1/agents/{id}": "default", "/v1/sessions/{id}": session["id"]}
        for base, name in bases.items():
            self.mcp_endpoints(base, self.gateway.url + base.format(id=name))
        denied = RawClient(session["token"]).call(self.gateway.url, "demo__countdown")
        self.facts.update(_field_facts("route POST /mcp fails a call with", denied))
        self.route("DELETE /v1/sessions/{id}", id=session["id"])

    def mcp_endpoints(self, base: str, url: str) -> None:
        client = RawClient(ADMIN_TOKEN).initialize(url)
        self.facts.add(f"route POST {base}/mcp gives 200")
        with client.listen(url) as stream:
            self.facts.add(f"route GET {base}/mcp gives {stream.status_code}")
        status = http.delete(f"{url}/mcp", headers=client.headers).status_code
        self.facts.add(f"route DELETE {base}/mcp gives {status}")
        headers = RawClient(ADMIN_TOKEN).headers
        with http.stream("GET", f"{url}/sse", headers=headers) as stream:
            self.facts.add(f"route GET {base}/sse gives {stream.status_code}")
            lines = stream.raise_for_status().iter_lines()
            endpoint = next(line for line in lines if line.startswith("data: "))
            messages = f"{url}/messages?{endpoint.split('?')[1]}"
            ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            status = http.post(messages, json=ping, headers=headers).status_code
            self.facts.add(f"route POST {base}/messages gives {status}")

    def approvals(self, background: ThreadPoolExecutor) -> None:
        key = self.gateway.admin("POST", "/v1/keys", {"agent": "default", "user": "ann"})
        for decide in "approve", "deny", "by the API":
            client = RawClient(key["token"])
            call = background.submit(client.call, self.gateway.url, "demo__echo", {"text": "ask"})
            [approval] = eventually(lambda: self.route("GET /v1/approvals")["approvals"])
            self.command("approvals list")
            if decide == "by the API":
                decision = {"decision": "deny", "approver": "ann", "reason": "no"}
                self.route("POST /v1/approvals/{id}", decision, id=approval["id"])
            else:
                self.command(f"approvals {decide}", approval["id"])
            call.result()
        self.route("GET /v1/audit")
        self.command("audit")

    def pins(self) -> None:
        def serve_as_pinned(entry: Json) -> None:
            spec = {"mcp_servers": {"pinned": entry | {"trust": "untrusted"}}}
            self.gateway.admin("PUT", "/v1/agents/pins", spec)

        def list_tools() -> Json:
            return self.gateway.admin("GET", "/dashboard/agents/pins/tools")

        serve_as_pinned(oauth_server.ENTRY)
        oauth_server.log_in(self.gateway, "pins", "pinned")
        eventually(lambda: list_tools()["tools"])
        self.command("status")
        serve_as_pinned(DEMO)
        eventually(lambda: list_tools() and self.route("GET /v1/pins")["changes"])
        first, second, _ = self.command("pins")["changes"]
        self.route("POST /v1/pins/{id}/accept", id=first["id"])
        self.command("pins accept", second["id"])
        self.gateway.admin("DELETE", "/v1/agents/pins")

    def monitoring(self) -> None:
        for path in "/", "/healthz", "/readyz", "/metrics", "/dashboard/app.js":
            self.route(f"GET {path}")
        self.route("GET /v1/status")
        self.command("status")
        self.route("GET /.well-known/oauth-protected-resource")
        self.route("GET /.well-known/oauth-protected-resource/mcp")
        self.facts.update(_openapi_facts(self.gateway.admin("GET", "/openapi.json")))
        for line in self.gateway.request("GET", "/metrics").text.splitlines():
            if line.startswith("# TYPE"):
                self.facts.add("metric {}: {}".format(*line.split()[2:]))
            elif not line.startswith("#"):
                labels = re.findall(r'[{,](\w+)="', line)
                self.facts.update(f"metric {line.split('{')[0]} by {label}" for label in labels)

        self.command("dashboard")
        self.route("POST /dashboard/sign-in", token=self.route("POST /dashboard/codes")["code"])
        points = eventually(lambda: self.gateway.admin("GET", "/dashboard/activity")["points"])
        # Which of a point's fields are null depends on the timing, so their types are left out.
        self.facts.update(f"route GET /dashboard/activity gives .points[].{it}" for it in points[0])
        self.route("GET /dashboard/agents/{id}/tools", id="default")
        self.route("GET /dashboard/agents/{id}/logs/{server}", id="default", server="demo")
        self.route("POST /v1/agents/{id}/mcp-servers/{name}/reconnect", id="default", name="demo")
        self.command("reconnect", "demo")
        self.route("POST /v1/agents/{id}/mcp-servers/{name}/stop", id="default", name="demo")
