//! Reading and exporting other programs' files.

use serde_json::{Value, json};

use super::*;
use crate::base::encoding::TextEncoding;

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/configs")
}

fn sample(name: &str) -> Config {
    Config::load(samples().join(name)).unwrap()
}

fn expectations() -> serde_json::Map<String, Value> {
    serde_json::from_slice(&std::fs::read(samples().join("expected.json")).unwrap()).unwrap()
}

#[track_caller]
fn assert_reads_as(config: &Config, expected: &Value, context: &str) {
    let shown = &config.show()["mcp_servers"];
    let names = |servers: &Value| servers.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(names(shown), names(expected), "{context}: {:?}", config.diagnostics());
    for (name, fields) in expected.as_object().unwrap() {
        for (field, value) in fields.as_object().unwrap() {
            assert_eq!(&shown[name][field.trim_end_matches("_seconds")], value, "{context} {name}");
        }
        assert_eq!(shown[name]["enabled"], fields["enabled"] != false, "{context} {name}");
    }
}

#[test]
fn samples_read_as_expected_however_they_are_saved() {
    for (file, expected) in expectations() {
        assert_reads_as(&sample(&file), &expected, &file);
        let text = SourceText::read(&samples().join(&file)).unwrap().text().replace('\r', "");
        for encoding in [
            TextEncoding::Utf8,
            TextEncoding::Utf8Bom,
            TextEncoding::Utf16Le,
            TextEncoding::Utf16Be,
        ] {
            for line_end in ["\n", "\r\n", "\r", "  \n\n"] {
                let config =
                    read_as(&file, encoding.encode(&text.replace('\n', line_end))).unwrap();
                assert_reads_as(&config, &expected, &format!("{file} {encoding:?} {line_end:?}"));
            }
        }
    }
}

#[test]
fn samples_read_as_expected_under_other_names() {
    for (file, expected) in expectations() {
        let config = read_as("copy", std::fs::read(samples().join(&file)).unwrap()).unwrap();
        assert_reads_as(&config, &expected, &file);
    }
}

#[test]
fn samples_warn_only_of_entries_that_are_skipped() {
    for file in expectations().keys() {
        for diagnostic in sample(file).diagnostics() {
            let said = diagnostic.message();
            assert!(said.contains("skipped"), "{diagnostic}");
        }
    }
}

#[test]
fn exported_entries_resolve_to_the_same_servers() {
    let mut compared = 0;
    for file in expectations().keys() {
        let original = sample(file);
        let source = SourceText::read(&samples().join(file)).unwrap();
        for (name, exported) in export(&source, DEFAULT_AGENT, None).unwrap().servers {
            let Ok(mut exported) = exported else { continue };
            // Only an import passes on the environment as the program did.
            exported.entry.remove("inherit_env");
            let text = json!({"mcp_servers": {&name: exported.entry}}).to_string();
            let copy = Config::parse(&text).unwrap();
            assert!(copy.diagnostics().is_empty(), "{:?}", copy.diagnostics());
            let env: Vec<_> = exported.variables.iter().map(|name| (&**name, "value")).collect();
            let [before, after] = [&original, &copy].map(|config| {
                resolve(&server(config, &name), &env)
                    .map(|it| (it.fingerprint(), it.tools, it.enabled))
            });
            assert_eq!(before, after, "{file} {name}");
            compared += usize::from(before.is_ok());
        }
    }
    assert!(compared >= 35, "{compared}");
}

#[test]
fn claude_code_adds_the_servers_of_the_current_project() {
    let mut config = Config::default();
    let source = SourceText::read(&samples().join("claude-code-user.claude.json")).unwrap();
    config.add_file_for_directory(&source, Some(Path::new("/home/user/src/shop/app"))).unwrap();
    let expected = json!({
        "shop-db": {"command": "uvx"},
        "search": {"url": "http://127.0.0.1:7700/mcp"},
        "memory": {"enabled": false},
    });
    assert_reads_as(&config, &expected, "shop");
}

#[test]
fn filters_keep_their_programs_meaning() {
    for (file, name, admitted, withheld) in [
        ("codex.config.toml", "docs", "read", "purge"),
        ("gemini.settings.json", "pytools", "sum", "plot"),
        ("roo.mcp.json", "builder", "build", "clean_all"),
        ("opencode.jsonc", "grep", "find", "replace_all"),
        ("hermes.config.yaml", "websearch", "search", "admin_reset"),
    ] {
        let tools = server(&sample(file), name).tools;
        assert!(tools.admits(admitted) && !tools.admits(withheld), "{file}");
    }
    assert!(!server(&sample("goose.config.yaml"), "pdfreader").tools.is_filtering());
    let cline = server(&sample("cline_mcp_settings.json"), "forge.example.com/acme/weather-mcp");
    assert!(!cline.tools.is_filtering());
    assert_eq!(server(&sample("gemini.settings.json"), "pytools").trust, Trust::Full);
}

#[test]
fn variables_keep_their_programs_spelling() {
    let env = [
        ("AUTH_HEADER", "host"),
        ("TOOLS_KEY", "k"),
        ("ISSUES_TOKEN", "t"),
        ("ERRORS_TOKEN", "e"),
        ("CAL_TOKEN", "c"),
    ];
    let resolved = |file, name| resolve(&server(&sample(file), name), &env).unwrap();
    let desktop = launch(&resolved("claude_desktop_config.json", "tickets"));
    assert_eq!(desktop.args[3], "Authorization:${AUTH_HEADER}");
    let gemini = launch(&resolved("gemini.settings.json", "pytools"));
    assert_eq!((&*gemini.args[3], &*gemini.env["API_KEY"]), ("/home/user/data", "k"));
    assert_eq!(launch(&resolved("codex.config.toml", "docs")).env.len(), 1);
    let headers = |file, name| json!(remote(&resolved(file, name)).headers);
    assert_eq!(
        headers("codex.config.toml", "issue-tracker"),
        json!({"Authorization": "Bearer t", "X-Region": "eu"})
    );
    assert_eq!(headers("opencode.jsonc", "errors")["Authorization"], "Bearer e");
    assert_eq!(headers("goose.config.yaml", "calendar")["Authorization"], "Bearer c");
}

#[test]
fn a_project_file_gives_its_workspace_inputs_and_env_file() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), ".env", "A=file\nB=file\n");
    let text = r#"{"inputs": [{"id": "n", "default": "7"}], "servers": {"s": {"command": "x",
        "args": ["${workspaceFolder}", "${input:n}"], "env": {"B": "own"}, "envFile": ".env"}}}"#;
    let config = Config::load(write(folder.path(), ".vscode/mcp.json", text)).unwrap();
    let launch = launch(&resolve(&server(&config, "s"), &[]).unwrap());
    assert_eq!(launch.args, [folder.path().to_str().unwrap(), "7"]);
    assert_eq!(json!(launch.env), json!({"A": "file", "B": "own"}));
}

#[test]
fn the_unit_of_a_timeout_comes_from_the_path_then_the_keys_then_the_size() {
    for (file, keys, seconds, warns) in [
        (".mcp.json", r#""timeout": 1800"#, 1.8, false),
        (".mcp.json", r#""timeout": 60"#, 300.0, true),
        (".gemini/settings.json", r#""timeout": 500"#, 0.5, false),
        (".roo/mcp.json", r#""timeout": 3000"#, 3000.0, false),
        ("mcpool.json", r#""timeout": 7200"#, 7200.0, false),
        ("a.json", r#""timeout": 3000, "autoApprove": []"#, 3000.0, false),
        ("a.json", r#""timeout": 1800, "includeTools": []"#, 1.8, false),
        ("a.json", r#""timeout": 1800"#, 1800.0, false),
        ("a.json", r#""timeout": 30000"#, 30.0, true),
        ("room.json", r#""timeout": 30000"#, 30.0, true),
        (".mcp.json", r#""timeout": "2h""#, 7200.0, false),
    ] {
        let text = format!(r#"{{"mcpServers": {{"s": {{"command": "x", {keys}}}}}}}"#);
        let config = read_as(file, text).unwrap();
        let read = (server(&config, "s").timeout.as_secs_f64(), !config.diagnostics().is_empty());
        assert_eq!(read, (seconds, warns), "{file} {keys}");
    }
}

#[test]
fn a_command_line_is_split_only_when_it_cannot_be_a_path() {
    for (command, words) in [
        ("npx -y 'a b' \"\"", json!(["npx", "-y", "a b", ""])),
        (r#""C:\My Files\a.exe" --x"#, json!([r"C:\My Files\a.exe", "--x"])),
        ("/opt/My Files/a", json!(["/opt/My Files/a"])),
        ("${BIN:-a b} c", json!(["${BIN:-a b}", "c"])),
        ("it's", json!(["it's"])),
    ] {
        let launch = launch(&server_with(&format!("command: {}", json!(command))));
        assert_eq!(json!([vec![launch.command], launch.args].concat()), words);
    }
    assert_eq!(launch(&server_with("command: a b, args: [c]")).command, "a b");
}

#[test]
fn older_and_newer_shapes_are_read() {
    for (file, text, expected) in [
        (
            "a.json",
            r#"{"mcpServers": {"s": {"transport": {"type": "streamableHttp", "url": "http://h/sse"}, "disabled": true}}}"#,
            json!({"s": {"transport": "http", "enabled": false}}),
        ),
        (
            "settings.json",
            r#"{"context_servers": {"s": {"command": {"path": "x", "args": ["a"]}}}, "context_server_timeout": 9}"#,
            json!({"s": {"command": "x", "args": ["a"], "timeout": 9}}),
        ),
        (
            "opencode.json",
            r#"{"mcp": {"timeout": {"execution": 4000}, "old": {"type": "local", "command": ["x"]},
                "servers": {"s": {"type": "remote", "url": "http://h", "disabled": true, "timeout": {"startup": 2000}}}}}"#,
            json!({"old": {"timeout": 4}, "s": {"timeout": 4, "connect_timeout": 2, "enabled": false}}),
        ),
        (
            "settings.json",
            r#"{"mcp": {"allowed": ["a"]}, "mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}}}"#,
            json!({"a": {}, "b": {"enabled": false}}),
        ),
        (
            "config.yaml",
            "model: m\ntimeouts: {mcp: {tool_call: 12}}\nmcp_servers: {s: {command: x}}",
            json!({"s": {"timeout": 12}}),
        ),
    ] {
        let config = read_as(file, text).unwrap();
        assert_reads_as(&config, &expected, text);
        assert!(config.diagnostics().is_empty(), "{:?}", config.diagnostics());
    }
}

#[test]
fn an_omnigent_agent_is_read_from_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        (
            "tools/mcp/a.yaml",
            "name: far\ntransport: http\nurl: https://$HOST/mcp\nretry: {jitter: false}",
        ),
        ("tools/mcp/b.yaml", "name: old\ntransport: http\nurl: https://h/sse\ntimeout: 9000"),
        ("tools/mcp/c.yaml", "name: mixed\ntransport: stdio\ncommand: x\nurl: https://h"),
        (
            "config.yaml",
            "name: bot\ntools:\n  web: {type: function}\n  near: {type: mcp, command: x, args: [$A], env: {K: $HOST}, tools: [a]}",
        ),
    ];
    for (name, text) in files {
        write(folder.path(), name, text);
    }
    let config = Config::load(folder.path()).unwrap();
    let expected = json!({"far": {}, "old": {"transport": "sse", "timeout": 9000}, "near": {}});
    assert_reads_as(&config, &expected, "omnigent");
    assert_has(&reason(&config, "mixed"), "`url` does not go with");
    let [remote_server, near] =
        ["far", "near"].map(|it| resolve(&server(&config, it), &[("HOST", "h")]).unwrap());
    assert_eq!(
        (&*remote(&remote_server).url, remote(&remote_server).transport),
        ("https://h/mcp", RemoteTransport::Auto)
    );
    assert_eq!(
        (remote_server.retry.max_retries, remote_server.retry.backoff_base.as_secs()),
        (7, 2)
    );
    assert_eq!((&*launch(&near).args[0], &*launch(&near).env["K"]), ("$A", "h"));
    assert!(near.tools.admits("a") && !near.tools.admits("b"));
}
