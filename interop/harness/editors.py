"""Five agents' own command-line clients, each set up with the server `notes` and a mock model.

Each allows the tool `report` and denies `erase`, in its own words.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.desktop import Desktop
from harness.processes import ROOT, python_bin

PACKAGES = ROOT / "editors/node_modules"
PROMPT = "Use the notes."


@dataclass(frozen=True)
class Editor:
    name: str
    command: list[str]
    tool_name: str
    """The model's name for a tool of `notes`, with `{}` for the server's own."""
    configure: Callable[[Desktop, str], dict[str, str]] = field(repr=False)
    """Writes the editor's files for the model at a URL, and returns its variables."""

    def __str__(self) -> str:
        return self.name


def _binary(pattern: str) -> str:
    """A program in a package for this platform. No install script has linked it."""
    return str(min(PACKAGES.glob(pattern), default=PACKAGES / pattern))


def _claude(desktop: Desktop, model_url: str) -> dict[str, str]:
    notes = desktop.server | {"type": "stdio", "env": {"NOTES": "mine"}}
    desktop.write(".claude.json", {"hasCompletedOnboarding": True, "mcpServers": {"notes": notes}})
    permissions = {"allow": ["mcp__notes"], "deny": ["mcp__notes__erase"]}
    desktop.write(".claude/settings.json", {"permissions": permissions})
    return {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": "mock",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "ENABLE_TOOL_SEARCH": "false",
    }


def _codex(desktop: Desktop, model_url: str) -> dict[str, str]:
    config = f"""
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{model_url}/v1"

[mcp_servers.notes]
command = {json.dumps(desktop.server["command"])}
args = {json.dumps(desktop.server["args"])}
env = {{ NOTES = "mine" }}
env_vars = ["AWS_PROFILE"]

[mcp_servers.notes.tools.report]
approval_mode = "approve"

[mcp_servers.notes.tools.erase]
approval_mode = "prompt"
"""
    desktop.write(".codex/config.toml", config)
    return {}


def _gemini(desktop: Desktop, model_url: str) -> dict[str, str]:
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "mcpServers": {"notes": desktop.server | {"env": {"NOTES": "mine"}}},
    }
    desktop.write(".gemini/settings.json", settings)
    rule = '[[rule]]\nmcpName = "notes"\ntoolName = "{}"\ndecision = "{}"\npriority = 500\n'
    rules = rule.format("report", "allow") + rule.format("erase", "deny")
    desktop.write(".gemini/policies/notes.toml", rules)
    return {"GEMINI_API_KEY": "mock", "GOOGLE_GEMINI_BASE_URL": model_url}


def _opencode(desktop: Desktop, model_url: str) -> dict[str, str]:
    options = {"baseURL": f"{model_url}/v1", "apiKey": "mock"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}
    command = [desktop.server["command"], *desktop.server["args"]]
    config = {
        "$schema": "https://opencode.ai/config.json",
        "autoupdate": False,
        "share": "disabled",
        "model": "mock/mock",
        "provider": {"mock": provider},
        "mcp": {"notes": {"type": "local", "command": command, "environment": {"NOTES": "mine"}}},
        "permission": {"notes_erase": "deny"},
    }
    desktop.write(".config/opencode/opencode.json", config)
    switches = ["MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "AUTOUPDATE"]
    return {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}


def _hermes(desktop: Desktop, model_url: str) -> dict[str, str]:
    config = f"""
model:
  provider: custom
  default: mock
  base_url: {model_url}/v1
  api_key: mock
  context_length: 200000
mcp_discovery_timeout: 60
platform_toolsets:
  cli: [notes]
mcp_servers:
  notes:
    command: {json.dumps(desktop.server["command"])}
    args: {json.dumps(desktop.server["args"])}
    env: {{NOTES: mine}}
    tools:
      exclude: [erase]
"""
    desktop.write(".hermes/config.yaml", config)
    return {}


GEMINI = ["node", str(PACKAGES / ".bin/gemini"), "--model", "gemini-2.5-flash", "--prompt"]
CODEX = ["node", str(PACKAGES / ".bin/codex"), "exec", "--skip-git-repo-check"]
HERMES = [str(python_bin("hermes", "hermes")), "chat", "--quiet", "--query"]
EDITORS = {
    editor.name: editor
    for editor in [
        Editor("claude", [_binary("@*/claude-code-*/claude"), "-p"], "mcp__notes__{}", _claude),
        Editor("codex", CODEX, "mcp__notes/{}", _codex),
        Editor("gemini", GEMINI, "mcp_notes_{}", _gemini),
        Editor("opencode", [_binary("opencode-*/bin/opencode"), "run"], "notes_{}", _opencode),
        Editor("hermes", HERMES, "mcp__notes__{}", _hermes),
    ]
}
