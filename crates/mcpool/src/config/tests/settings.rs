//! The values and defaults of mcpool's own keys.

use std::time::Duration;

use serde_json::json;

use super::*;

#[test]
fn defaults_depend_on_the_transport_and_the_trust() {
    let local = server_with("command: x");
    assert_eq!((local.timeout.as_secs(), local.max_timeout.as_secs()), (300, 3600));
    assert_eq!(local.keepalive_interval, None);
    assert!(local.sampling.enabled && local.elicitation.enabled);
    assert!(local.extensions.contains_key("io.modelcontextprotocol/ui"));

    let remote_server = server_with("url: 'https://h/mcp', trust: untrusted, timeout: 2h");
    assert_eq!(remote_server.keepalive_interval, Some(Duration::from_secs(180)));
    assert_eq!(remote_server.max_timeout, remote_server.timeout);
    assert!(!remote_server.sampling.enabled);
    assert!(
        server_with("command: x, trust: untrusted, sampling: {enabled: true}").sampling.enabled
    );
}

#[test]
fn the_transport_is_declared_or_follows_the_url() {
    for (keys, transport) in [
        ("url: 'http://h/mcp'", RemoteTransport::Auto),
        ("url: 'http://h/sse/?a=1'", RemoteTransport::Sse),
        ("url: 'http://h/sse', type: Streamable_HTTP", RemoteTransport::Http),
        ("url: 'http://h/mcp', transportType: SSE", RemoteTransport::Sse),
        ("url: 'http://h/mcp', transport: http, sse_fallback: true", RemoteTransport::Auto),
        ("url: 'http://h/mcp', command: x", RemoteTransport::Auto),
    ] {
        assert_eq!(remote(&server_with(keys)).transport, transport, "{keys}");
    }
}

#[test]
fn durations_take_units_and_zero_turns_recycling_off() {
    let server = server_with(
        "command: x, timeout: 250ms, connect_timeout: '1.5', queue_timeout: 1e99,
     idle_timeout_seconds: 0, lifecycle: {idle_timeout_seconds: 9, max_lifetime_seconds: 2m}",
    );
    assert_eq!((server.timeout.as_millis(), server.connect_timeout.as_millis()), (250, 1500));
    assert!(std::time::Instant::now().checked_add(server.queue_timeout).is_some());
    assert_eq!((server.idle_timeout, server.max_lifetime), (None, Some(Duration::from_secs(120))));
}

#[test]
fn a_bad_value_fails_its_server_with_the_cause() {
    for (keys, cause) in [
        ("", "neither a `command` nor a `url`"),
        ("command: x, timeout: -1", "must be a duration"),
        ("command: x, timeout: .nan", "must be a duration"),
        ("command: x, timeout: 0", "above 0"),
        ("command: x, share: sesion", "did you mean `session`?"),
        ("command: x, max_concurrent_calls: 0", "whole number"),
        ("command: x, args: [[a]]", "where text belongs"),
        ("command: x, env: [A]", "must be a map"),
        ("command: x, env: {A=b}", "NAME: value"),
        ("command: x, command: y", "set twice"),
        ("url: 'localhost:80'", "http:// or https://"),
        ("url: 'http://h', type: ws", "one of stdio, http, sse"),
        ("command: x, type: sse", "needs a `url`"),
    ] {
        assert_has(&reason(&with_keys(keys), "s"), cause);
    }
}

#[test]
fn an_invalid_value_warns_and_takes_the_safe_default() {
    let config = with_keys("command: x, lazy: maybe, protocol: v9, trust: ful, timout: 3");
    let server = server(&config, "s");
    assert_eq!(
        (server.lazy, server.protocol, server.trust),
        (false, Protocol::Auto, Trust::Untrusted)
    );
    assert_eq!(config.diagnostics().iter().filter(|it| !it.is_error()).count(), 4);
    assert_has(&config.diagnostics()[0].to_string(), "did you mean `timeout`?");
}

#[test]
fn a_typo_in_or_near_a_security_key_is_an_error() {
    for keys in [
        "tool: [a]",
        "Tools: [a]",
        "tools: {exlude: a}",
        "tools: {deny: a}",
        "tools: {prompts: nope}",
        "exclude: [a]",
        "trsut: untrusted",
        "trusted: false",
        "sandbx: {}",
        "atuh: oauth",
        "policies: []",
    ] {
        assert_has(&reason(&with_keys(&format!("command: x, {keys}")), "s"), "line 2");
    }
    for text in
        ["polices: []", "policy: []", "Auth: {}", "sandbox: {}", "agents: {a: {policie: []}}"]
    {
        assert_has(&failure(text), "unknown key");
    }
    let named_like_cursors = read_as("cursor.json", r#"{"mcpServers": {}, "polices": []}"#);
    assert_has(&named_like_cursors.unwrap_err().to_string(), "did you mean `policies`?");
}

#[test]
fn agents_borrow_servers_and_inherit_the_timeout() {
    let config = Config::parse(
        "timeout: 7
mcp_servers: {z: {command: z}, a: {command: a, timeout: 1}}
agents:
  reviewer: {servers: [z, aa], mcp_servers: {own: {command: o}}, expose: search}",
    )
    .unwrap();
    assert_eq!(config.agent_names().collect::<Vec<_>>(), ["default", "reviewer"]);
    assert_eq!(config.top.servers.iter().map(ServerEntry::name).collect::<Vec<_>>(), ["z", "a"]);
    assert_eq!(["z", "a"].map(|name| server(&config, name).timeout.as_secs()), [7, 1]);
    let reviewer = config.agent("reviewer").unwrap();
    assert_eq!((reviewer.expose, &reviewer.tool_prefix), (Some(Expose::Search), &None));
    assert_eq!(reviewer.show()["mcp_servers"]["own"]["timeout"], 7);
    assert_has(&config.diagnostics()[0].to_string(), "no top-level server `aa`");
    assert_has(&failure("agents: {default: {}}"), "top level");
}

#[test]
fn later_files_replace_servers_and_settings() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        write(
            folder.path(),
            "a.yaml",
            "limits: {list_pages: 9, message_bytes: 1MiB}\nmcp_servers: {s: {command: a, lazy: true}, t: {command: t}}",
        ),
        write(
            folder.path(),
            "b.json",
            r#"{"timeout": 5, "limits": {"list_pages": 3}, "mcpServers": {"s": {"command": "b"}}}"#,
        ),
    ];
    let config = Config::load_all(&files).unwrap();
    assert_eq!(config.files(), files);
    assert_eq!((config.limits().list_pages, config.limits().message_bytes), (3, 1 << 20));
    assert_eq!((&*launch(&server(&config, "s")).command, server(&config, "s").lazy), ("b", false));
    assert_eq!(server(&config, "t").timeout.as_secs(), 5);
    assert_has(config.diagnostics()[0].message(), "replaces an earlier server");
}

#[test]
fn specs_add_replace_and_remove_servers() {
    let spec =
        AgentSpec::from_json(&json!({"mcp_servers": {"a": {}, "b": {"command": "b"}}})).unwrap();
    assert!(spec.diagnostics()[0].is_error());
    let corrected = ServerConfig::from_json("a", &json!({"command": "a"})).unwrap();
    let spec = spec.with_server(corrected.clone()).without_server("b");
    assert_eq!(spec.servers, [ServerEntry::Valid(Arc::new(corrected))]);
    assert!(AgentSpec::from_json(&json!([])).is_err());
    assert!(ServerConfig::from_json("a\nb", &json!({"command": "a"})).is_err());
}

#[test]
fn listings_mask_secrets_and_keep_variables() {
    let config = Config::parse(
        "secrets: {A: hidden1}
mcp_servers:
  a: {command: x, args: [--token, hidden2, --api-key=hidden3, --key, '${K}', 'db://u:hidden4@h'], env: {E: hidden5}}
  b: {url: 'https://h/mcp?team=a&api_key=hidden6', headers: {H: hidden7}, oauth: {client_id: me, client_secret: hidden8}}",
    )
    .unwrap();
    let shown = config.show();
    assert!(!format!("{shown} {config:?}").contains("hidden"), "{shown}");
    assert_eq!(
        shown["mcp_servers"]["a"]["args"],
        json!(["--token", "***", "--api-key=***", "--key", "${K}", "db://u:***@h"])
    );
    assert_eq!(shown["mcp_servers"]["b"]["url"], "https://h/mcp?team=a&api_key=***");
}

#[test]
fn every_setting_is_a_known_key_and_reads_back_the_same() {
    let schema = Config::schema();
    for keys in ["command: x, cwd: /a, tools: [a], roots: [/r]", "url: 'http://h', ssl_verify: /ca"]
    {
        let settings = server_with(keys).settings();
        for key in settings.keys() {
            assert!(schema["definitions"]["server"]["properties"][key].is_object(), "{key}");
        }
        let config = Config::parse(&json!({"mcp_servers": {"s": settings}}).to_string()).unwrap();
        assert!(config.diagnostics().is_empty(), "{:?}", config.diagnostics());
        assert_eq!(server(&config, "s").settings(), settings);
    }
}
