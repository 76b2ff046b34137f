"""Configs with the keys and values that the JSON Schema leaves out: sections, and other spellings.

Add a config here with each such key. All of them must pass `mcpool config check` with no warning.
"""

from harness.raw import Json

URL = "https://example.com/mcp"
LOCAL: Json = {"command": "mcpool"}
REMOTE: Json = {"url": URL}
ENDPOINT: Json = {"url": URL, "headers": {"X-A": "b"}, "ssl_verify": False}

AUTH: Json = {
    "public_url": "https://example.com",
    "allowed_hosts": ["example.com"],
    "allowed_origins": ["https://example.com"],
    "metrics_token": "a-token-for-metrics-0123456789abcdef",
    "jwt": {
        "issuer": "https://example.com",
        "audience": ["mcpool"],
        "jwks_url": "https://example.com/jwks",
        "scopes": ["mcp"],
        "advertised_scopes": ["api://mcpool/mcp"],
        "app_roles": ["Mcp.Use"],
        "user_claim": "sub",
        "agent_claim": "agent",
    },
}
AUDIT: Json = {
    "enabled": True,
    "arguments": True,
    "retention": "30d",
    "max_bytes": "1GiB",
    "buffer": "1MiB",
    "on_overload": "drop",
}
VARIABLES = (
    "args result tool name kind server trusted annotations agent principal session labels counters"
)
RULES: list[Json] = [
    {"name": "named", "reason": "why", "servers": "s", "action": "deny"},
    {"tools": "s__*", "prompts": "s__*", "resources": "*", "action": "allow"},
    {"default": "deny"},
    *({"action": "ask", "approver": it, "approval_timeout": 60} for it in ["operator", "caller"]),
    {"phase": "call", "rewrite": {"set": {"a": 1}, "compute": {"b": "args.a"}, "remove": ["c"]}},
    {"phase": "result", "redact": ["secret"], "replacement": "***"},
    {"label": "a", "unlabel": "b", "count": "calls"},
    {"count": {"bytes": "size(args)"}},
    *({"label": "a", "scope": it} for it in ["session", "principal", "user", "agent"]),
    *(
        {"rate": {"calls": 1, "per": "1m", "by": by}}
        for by in ["session", "principal", "user", "agent", "all"]
    ),
    {"webhook": ENDPOINT | {"timeout": 5}},
    {"when": "now == now", "action": "allow"},
    *({"phase": "result", "when": f"{it} == {it}", "action": "deny"} for it in VARIABLES.split()),
]
SANDBOX: Json = {
    "read": ["/usr"],
    "write": ["/tmp"],
    "network": False,
    "unix_sockets": True,
    "max_memory": "1GiB",
    "max_open_files": 64,
    "max_file_size": "1MiB",
    "max_cpu_time": 60,
}
OAUTH: list[Json] = [
    {"flow": "browser", "client_name": "a", "scope": "read", "resource": URL, "timeout": 60},
    {"flow": "device", "issuer": "https://example.com", "user_agent": "a"},
    {"flow": "client_credentials", "client_id": "a", "client_secret": "b"},
    {"client_id": "a", "client_secret": "b", "token_endpoint_auth_method": "client_secret_post"},
    {"client_id": "a", "private_key_file": "key.pem"},
    {"client_metadata_url": "https://example.com/client.json", "cimd": False},
    {"client_id": "a", "authorization_url": URL, "token_url": URL},
    {"redirect_uri": "http://localhost:7000/back"},
    {"redirect_host": "localhost", "redirect_port": 7000},
    # Other programs' spellings.
    {"CLIENT_ID": "a", "CLIENT_SECRET": "b", "callback_port": 7000, "enabled": True},
    {"clientId": "a", "clientSecret": "b", "authorizationUrl": URL, "tokenUrl": URL},
    {"redirectUri": "http://localhost:7000/back", "scopes": ["read"]},
    {"callbackPort": 7000},
]
IGNORED = (
    "autoApprove alwaysAllow default_tools_approval_mode alwaysLoad watchPaths dev gallery version"
    " source settings required bundled display_name"
)
FILTERS = "enabled_tools includeTools available_tools disabled_tools excludeTools disabledTools"
SERVERS: list[Json] = [
    LOCAL | {"sandbox": SANDBOX},
    LOCAL | {"sandbox": True, "roots": ["/usr", {"uri": "file:///tmp", "name": "tmp"}]},
    LOCAL | {"auth": {"type": "secret", "variable": "TOKEN"}},
    *(REMOTE | {"auth": kind} for kind in ["oauth", "secret", "none"]),
    REMOTE | {"auth": {"type": "secret", "header": "X-Key", "scheme": "Token"}},
    REMOTE | {"auth": {"type": "command", "command": "a", "args": ["b"], "ttl": 60, "timeout": 5}},
    REMOTE | {"auth": {"type": "databricks", "profile": "a"}},
    *(REMOTE | {"auth": "oauth", "oauth": oauth} for oauth in OAUTH),
    REMOTE | {"client_cert": "cert.pem", "client_key": "key.pem"},
    REMOTE | {"identity_header": {"name": "X-Who", "value_from": "static", "value": "a"}},
    REMOTE | {"identity_header": {"name": "X-Who", "value_from": "agent"}},
    REMOTE | {"identity_header": {"name": "X-Who", "value_from": "user"}, "share": "user"},
    REMOTE | {"strict_redirect_headers": True, "allow_private_addresses": True},
    *(LOCAL | {"protocol": it} for it in ["stateless", "2026-07-28", "handshake"]),
    # Other programs' spellings.
    {"cmd": "mcpool", "envs": {"A": "b"}, "env_keys": ["HOME"]},
    {"command": {"path": "mcpool", "args": ["a"]}},
    {"transport": {"type": "stdio", "command": "mcpool"}},
    *({key: URL} for key in ["uri", "serverUrl", "httpUrl"]),
    LOCAL | {"environment": {"A": "b"}, "env_vars": ["HOME"], "envFile": ".env"},
    LOCAL | {"tool_timeout_sec": 5, "startup_timeout_sec": 5, "disabled": False},
    LOCAL | {"startup_timeout_ms": 5000, "timeout": {"execution": 5000, "startup": 5000}},
    LOCAL | {"sandboxEnabled": False, "type": "local"},
    *(LOCAL | {key: ["a"]} for key in [*FILTERS.split(), *IGNORED.split()]),
    REMOTE | {"http_headers": {"X-A": "b"}, "transportType": "sse"},
    REMOTE | {"bearer_token_env_var": "HOME", "env_http_headers": {"X-A": "HOME"}},
    REMOTE | {"auth": "oauth", "scopes": ["read"], "oauth_resource": URL},
    *(
        REMOTE | {"type": kind}
        for kind in ["streamable-http", "streamable", "httpStream", "remote", "auto"]
    ),
]

CONFIGS: list[Json] = [
    {"auth": True, "audit": True, "osv": False},
    {"auth": AUTH, "audit": AUDIT},
    {"audit": {"on_overload": "refuse"}},
    {"timeouts": {"mcp": {"tool_call": 60}}, "mcp_discovery_timeout": 5},
    {"mcp_servers": {"s": LOCAL}, "policies": RULES},
    {"mcp_servers": {f"s{at}": server for at, server in enumerate(SERVERS)}},
    *({root: {"s": LOCAL}} for root in ["mcpServers", "servers", "context_servers"]),
]
