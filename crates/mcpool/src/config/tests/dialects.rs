//! The keys, variables and switches that only one program has.

use serde_json::{Value, json};

use super::*;

/// Writes `files` into a folder, and loads the first.
fn load(files: &[(&str, &str)]) -> (Config, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    (Config::load(folder.path().join(files[0].0)).unwrap(), folder)
}

fn shown(name: &str, text: &str) -> Value {
    let (config, _folder) = load(&[(name, text)]);
    assert!(config.diagnostics().is_empty(), "{name}: {:?}", config.diagnostics());
    config.show()["mcp_servers"]["s"].take()
}

#[test]
fn each_programs_spelling_of_a_variable_is_expanded() {
    let entry = r#"{"s": {"command": "x", "env": {"K": "$TOKEN"}}}"#;
    let files = [
        ("crush.json", format!(r#"{{"mcp": {entry}}}"#)),
        (".copilot/mcp-config.json", format!(r#"{{"mcpServers": {entry}}}"#)),
        (".qwen/settings.json", format!(r#"{{"ui": {{}}, "mcpServers": {entry}}}"#)),
        (
            ".continue/mcpServers/s.yaml",
            "mcpServers:\n- name: s\n  command: x\n  env:\n    K: ${{ secrets.TOKEN }}\n".into(),
        ),
    ];
    for (name, text) in files {
        let (config, _folder) = load(&[(name, &text)]);
        assert!(config.diagnostics().is_empty(), "{name}: {:?}", config.diagnostics());
        let resolved = resolve(&server(&config, "s"), &[("TOKEN", "value")]).unwrap();
        assert_eq!(launch(&resolved).env["K"], "value", "{name}");
    }
}

#[test]
fn keys_keep_their_programs_meaning() {
    let crush = shown("crush.json", r#"{"mcp": {"s": {"command": "x", "timeout": 90}}}"#);
    assert_eq!((&crush["connect_timeout"], &crush["timeout"]), (&json!(90), &json!(300)));
    let pi = r#"{"mcpServers": {"s": {"command": "x", "lifecycle": "lazy"}}}"#;
    assert_eq!(shown(".pi/agent/mcp.json", pi)["lazy"], true);
    let amp = r#"{"amp.other": 1, "amp.mcpServers": {"s": {"command": "x"}}}"#;
    assert_eq!(shown("amp/settings.json", amp)["command"], "x");
    let hermes = shown(".hermes/config.yaml", "mcp_servers: {s: {command: x, timeout: -1}}");
    assert!(hermes["timeout"].as_f64().unwrap() > 86_400.0);

    let options = "mcpServers: [{name: s, url: 'http://h/', requestOptions: {headers: {A: b}}}]";
    assert!(shown(".continue/config.yaml", options)["headers"].get("A").is_some());
}

#[test]
fn a_plugins_root_is_the_folder_of_its_manifest() {
    let text = r#"{"mcpServers": {"s": {"command": "x", "args": ["${CLAUDE_PLUGIN_ROOT}"]}}}"#;
    let (config, folder) = load(&[(".mcp.json", text), (".claude-plugin/plugin.json", "{}")]);
    let args = launch(&resolve(&server(&config, "s"), &[]).unwrap()).args;
    assert_eq!(Path::new(&args[0]).canonicalize().unwrap(), folder.path().canonicalize().unwrap());
}

#[test]
fn a_hermes_profile_is_named_by_its_folder() {
    let text =
        "mcp_servers: {s: {url: 'http://h/', identity_header: {name: U, value_from: profile}}}";
    let (config, folder) = load(&[(".hermes/profiles/work/config.yaml", text)]);
    assert!(config.diagnostics().is_empty(), "{:?}", config.diagnostics());
    let path = folder.path().join(".hermes/profiles/work/config.yaml");
    let (_, exported) = export_file(&path, "default").unwrap().servers.remove(0);
    assert_eq!(exported.unwrap().entry["identity_header"]["value"], "work");
}

#[test]
fn a_filter_is_honoured_or_refused() {
    let camel = r#"{"mcpServers": {"s": {"command": "x", "enabledTools": ["read"]}}}"#;
    assert_eq!(shown("mcp.json", camel)["tools"]["include"], json!(["read"]));
    let permission = r#"{"mcp": {"s": {"type": "local", "command": ["x"]}},
        "permission": {"s_*": "deny", "s_read": "allow"}}"#;
    assert_eq!(shown("opencode.json", permission)["tools"]["include"], json!(["read"]));
    let amp =
        r#"{"amp.tools.disable": ["mcp__s__drop"], "amp.mcpServers": {"s": {"command": "x"}}}"#;
    assert_eq!(shown("amp/settings.json", amp)["tools"]["exclude"], json!(["drop"]));

    let unknown = r#"{"mcpServers": {"s": {"command": "x", "blockedTools": ["drop"]}}}"#;
    assert!(reason(&load(&[("mcp.json", unknown)]).0, "s").contains("tool filter"));
}

#[test]
fn a_switch_outside_the_entry_turns_a_server_off() {
    let servers = r#""mcpServers": {"S": {"command": "x"}}"#;
    let (plain, excluded) =
        (format!("{{{servers}}}"), format!(r#"{{"mcp": {{"excluded": [" s"]}}, {servers}}}"#));
    let cases: [&[(&str, &str)]; 3] = [
        &[(".gemini/settings.json", &excluded)],
        &[
            (".gemini/settings.json", &plain),
            (".gemini/mcp-server-enablement.json", r#"{"s": {"enabled": false}}"#),
        ],
        &[(".mcp.json", &plain), (".claude/settings.json", r#"{"disabledMcpjsonServers": ["S"]}"#)],
    ];
    for files in cases {
        assert!(!server(&load(files).0, "S").enabled, "{files:?}");
    }
    assert!(server(&load(&[(".gemini/settings.json", &plain)]).0, "S").enabled);
}

#[test]
fn variables_decide_switches_and_filters() {
    let switched = server_with("command: x, enabled: '${ON}'");
    for (value, is_on) in [("false", false), ("0", false), ("yes", true)] {
        assert_eq!(resolve(&switched, &[("ON", value)]).unwrap().enabled, is_on, "{value}");
    }
    assert!(resolve(&switched, &[("ON", "perhaps")]).is_err() && resolve(&switched, &[]).is_err());

    let filtered = server_with("command: x, tools: {exclude: ['${T}']}");
    let resolved = resolve(&filtered, &[("T", "drop")]).unwrap();
    assert!(!resolved.tools.admits("drop") && resolved.tools.admits("read"));
    assert!(resolve(&filtered, &[]).is_err());
}

#[test]
fn a_spec_given_at_run_time_cannot_inherit_the_environment() {
    let entry = json!({"command": "x", "inherit_env": true});
    let error = ServerConfig::from_json("s", &entry).unwrap_err().to_string();
    assert!(error.contains("inherit_env"), "{error}");
}
