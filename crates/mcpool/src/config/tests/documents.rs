//! Parsing: diagnostics, limits and pasted fragments.

use super::*;

#[test]
fn an_error_shows_the_file_the_line_and_the_fix() {
    let text = "mcp_servers:\n  git:\n    command: uvx\n    timeout: soon\n  ok: {command: x}\n";
    let config = read_as("pool.yaml", text).unwrap();
    assert_eq!(
        config.diagnostics()[0].to_string(),
        "error: server `git`: `timeout` must be a duration
  --> pool.yaml:4:14
 4 |     timeout: soon
   |              ^
  help: write seconds, or a unit: 500ms, 30s, 5m, 2h, 1d"
    );
    assert_has(&reason(&config, "git"), "pool.yaml:4: `timeout` must be");
    assert!(server(&config, "ok").enabled);
}

#[test]
fn syntax_errors_name_their_line_and_cause() {
    for (name, text, line, cause) in [
        ("a.json", "{\n\"a\": 1\n\"b\": 2}", 3, "expected a comma"),
        ("a.json", "{\n\"a\": \"C:\\Users\"}", 2, "backslash"),
        ("a.json", "{\n“a”: 1}", 2, "curly quotes"),
        ("a.json", "{\"a\": {\n\"b\": 1}", 2, "ends too early"),
        ("a.json", "{}\n}", 2, "after the end"),
        ("a.toml", "a = 1\nb = npx\n", 2, "invalid TOML"),
        ("a.yaml", "a:\n\tb: 1\n", 2, "invalid YAML"),
        ("a.yaml", "a:\n\u{a0}\u{a0}b: 1\n", 2, "non-breaking space"),
        ("a.yaml", "a:\n  b:\u{a0}1\n", 2, "non-breaking space"),
        ("a.json", "```json\n{}\n```\n", 1, "code fence"),
        ("a.yaml", "a: 1\n---\nb: 2\n", 3, "second YAML document"),
        ("a.yaml", "a: 1\nb: !secret x\n", 2, "is a tag"),
        ("a.yaml", "a: &a\n  - *a\n", 2, "its own anchor"),
        ("a.yaml", "- a\n", 1, "must be a map"),
    ] {
        let error = read_as(name, text).expect_err(text);
        assert_has(&error.to_string(), cause);
        assert_eq!(error.diagnostic().line(), Some(line), "{error}");
    }
    let error = read_as("a.yaml", b"a: 1\nb: caf\xe9\n").unwrap_err().to_string();
    assert_has(&error, "a.yaml:2");
    assert_has(&error, "save it as UTF-8");
    let error = read_as("a.yaml", b"a\0:\0 \x001\0").unwrap_err().to_string();
    assert_has(&error, "UTF-16 without a byte order mark");
    assert_has(&error, "save it as UTF-8");
}

#[test]
fn no_damage_to_a_file_panics_or_prints_its_secret() {
    const SECRET: &str = "s3cr3tvalue4711";
    let files = [
        (
            "a.json",
            r#"{"mcpServers": {"a": {"command": "é", "env": {"K": "@"}, "args": ["--token", "@"]}}}"#,
        ),
        (
            "a.yaml",
            "mcp_servers:\n  a:\n    url: https://u:@@h/é\n    headers:\n      A: Bearer @\n    env: {K: '@'} # @\n",
        ),
        ("a.toml", "[mcp_servers.a]\ncommand = \"é\"\nenv = { K = \"@\" }\nargs = ['--token=@']\n"),
    ];
    let mut refusals = 0;
    for (name, template) in files {
        let text = template.replace("@@", "@\0").replace('@', SECRET).replace('\0', "@");
        for (at, letter) in text.char_indices() {
            for damage in ["", "\"", "{", "]", "\n", "\t", "\\", "*", "\u{1b}"] {
                let damaged = [&text[..at], damage, &text[at + letter.len_utf8()..]].concat();
                let said = match read_as(name, &damaged) {
                    Ok(config) => format!("{config:?} {:?}", config.diagnostics()),
                    Err(error) => {
                        refusals += 1;
                        error.to_string()
                    }
                };
                assert!(!said.contains(SECRET) && !said.contains('\u{1b}'), "{damaged}\n{said}");
            }
        }
    }
    assert!(refusals > 500, "{refusals}");
}

#[test]
fn scalars_keep_their_text() {
    let server = server_with(
        "command: x, args: [1.10, 007, yes, 1e3, True, 123456789012345678901234567890]",
    );
    assert_eq!(
        launch(&server).args,
        ["1.10", "007", "yes", "1e3", "True", "123456789012345678901234567890"]
    );
}

#[test]
fn a_windows_path_with_single_backslashes_warns() {
    assert_has(with_keys(r#"command: "C:\tools\node""#).diagnostics()[0].message(), "backslash");
    assert!(with_keys(r"command: C:\tools\node").diagnostics().is_empty());
}

#[test]
fn merge_keys_give_way_to_own_and_earlier_keys() {
    let config = Config::parse(
        "x-a: &a {command: a, timeout: 1}
x-b: &b {command: b, timeout: 2, lazy: on}
mcp_servers:
  s: {timeout: 3, <<: [*a, *b]}",
    )
    .unwrap();
    let server = server(&config, "s");
    assert_eq!((&*launch(&server).command, server.timeout.as_secs(), server.lazy), ("a", 3, true));
    assert!(config.diagnostics().is_empty());
}

#[test]
fn alias_expansion_is_bounded_in_count_bytes_and_depth() {
    let chain = |first: &str, levels: usize, width: usize| {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(width));
        format!("a0: &a0 {first}\n{}", (1..=levels).map(level).collect::<String>())
    };
    assert_has(&failure(&chain("x", 12, 9)), "aliases expand");
    assert_has(&failure(&chain(&"x".repeat(100_000), 3, 9)), "aliases expand");
    assert_has(&failure(&chain("x", 200, 1)), "levels deep");
}

#[test]
fn size_and_depth_are_bounded() {
    assert_has(&failure(&" ".repeat((32 << 20) + 1)), "larger than 32 MiB");
    let brackets = "[".repeat(100_000);
    for (name, start) in [("a.json", "{\"a\": "), ("a.yaml", "a: "), ("a.toml", "a = ")] {
        assert!(read_as(name, format!("{start}{brackets}")).is_err(), "{name}");
    }
    let values = format!("{{\"a\": [{}]}}", "1,".repeat(1_000_001));
    assert_has(&failure(&values), "more than 1000000 values");
}

#[cfg(unix)]
#[test]
fn an_endless_file_is_refused() {
    assert_has(&Config::load("/dev/zero").unwrap_err().to_string(), "larger than 32 MiB");
}

#[test]
fn an_empty_file_is_an_empty_config() {
    for (name, text) in [("a.yaml", "# nothing\n"), ("a.json", ""), ("a.yaml", "mcp_servers:\n")] {
        let config = read_as(name, text).unwrap();
        assert!(config.top.servers.is_empty() && config.diagnostics().is_empty());
    }
}

#[test]
fn pasted_fragments_read_as_whole_files() {
    for text in [
        r#"{"mcpServers": {"git": {"command": "uvx"}}}"#,
        r#""mcpServers": {"git": {"command": "uvx"}}"#,
        r#""git": {"command": "uvx"},"#,
        r#"{"git": {"command": "uvx"}}"#,
        r#"{"command": "uvx"}"#,
        r#"{"mcpServers": [{"name": "git", "command": "uvx"}]}"#,
    ] {
        let config = read_as("git.json", text).unwrap();
        assert_eq!(launch(&server(&config, "git")).command, "uvx", "{text}");
        assert!(config.diagnostics().is_empty(), "{:?}", config.diagnostics());
    }
    assert!(server(&Config::parse("  git:\n    command: uvx\n").unwrap(), "git").enabled);
}
