//! What the fuzz targets hold true of the library's private parsers. Each function panics on a fault.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use mcpool_wire::{Message, json};

use crate::base::provider::Provider;
use crate::base::redact::{Redactor, printable};
use crate::base::tool_result::{ToolResult, to_value};
use crate::config::{Config, DEFAULT_AGENT, Globs, SourceText, export, parse_dotenv};
use crate::llm::{Renderer, SchemaValidator, repair};

/// Any bytes are a config or an error that can be shown. Nothing is started.
pub fn config(bytes: &[u8]) {
    let Ok(source) = SourceText::decode(None, bytes) else { return };
    match Config::parse(source.text()) {
        Ok(config) => {
            assert!(config.show().is_object());
            assert!(config.diagnostics().iter().all(|found| !found.to_string().is_empty()));
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    // A file's name may promise another syntax than its text has. One is tried, for speed.
    let name = ["a.json", "a.toml", "a.yaml"][bytes.len() % 3];
    if let Ok(named) = SourceText::decode(Some(Path::new(name)), bytes)
        && let Err(error) = export(&named, DEFAULT_AGENT, None)
    {
        assert!(!error.to_string().is_empty());
    }
    if let Err(line) = parse_dotenv(source.text()) {
        assert!(line <= source.text().lines().count());
    }
    if let Some((pattern, name)) = source.text().split_once('\n') {
        Globs::new(vec![pattern.to_owned()]).matches(name);
    }
}

/// Any text of a server can be shown on one line, without the secret that it holds.
pub fn log_line(text: &str) {
    const SECRET: &str = "k3y-0f-th3-s3rv3r";
    let (before, after) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let redacted = Redactor::new(vec![SECRET.into()]).redact(&[before, SECRET, after].concat());
    assert!(!redacted.contains(SECRET));
    assert!(!printable(&redacted).contains(['\n', '\r', '\x1b']));
}

/// Any JSON is a schema that is repaired or refused, and a result that can be rendered.
pub fn server_json(bytes: &[u8]) {
    let bytes = bytes.trim_ascii();
    if !json::is_object(bytes) || json::validate(bytes, 127).is_err() {
        return;
    }
    let schema = to_value(bytes);
    let arguments = schema.get("default").unwrap_or(&schema);
    SchemaValidator::new(&schema).errors(arguments);
    let provider = Provider::ALL[bytes.len() % Provider::ALL.len()];
    if let Ok(repaired) = repair(&schema, provider.dialect()) {
        assert!(repaired.schema["type"] == "object" && repaired.schema["properties"].is_object());
        repaired.undo.map(|undo| undo.apply(arguments.clone()));
    }
    let reply = [br#"{"jsonrpc":"2.0","id":1,"result":"#, bytes, b"}"].concat();
    if let Ok(reply) = Message::parse(Bytes::from(reply), 128) {
        Renderer::new().max_chars(100).render(&ToolResult::new(&reply, Arc::default()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checks_of_the_fuzz_targets_pass_on_plain_input() {
        config(b"mcp_servers:\n  git: {command: uvx, args: [mcp-server-git]}\n");
        log_line("token=abc\n\x1b[31mred");
        server_json(br#"{"properties": {"a": {"type": "string"}}, "default": {"a": 1}}"#);
    }
}
