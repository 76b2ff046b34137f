//! Reading the servers in a text that was copied from an editor's config or from a README.

use mcpool::internal::config::{ConfigNode, Export, SourceText, export, parse_document};
use mcpool_gateway::internal::{ParsedServer, ParsedServers};

use super::EditError;

/// The name under which an entry without one is read.
const UNNAMED: &str = "server";
/// The keys of which an entry has at least one, in the programs' several spellings.
const ENDPOINT_KEYS: [&str; 6] = ["command", "cmd", "url", "uri", "serverUrl", "httpUrl"];

/// The servers of a whole config, of a map of servers, or of one entry. The outer braces of a JSON
/// object may be missing, as they often are in a README.
pub fn parse_pasted(text: &str) -> Result<ParsedServers, EditError> {
    let text = without_fence(text.trim());
    let text = match text.starts_with('"') {
        true => format!("{{{}\n}}", text.trim_end_matches(',')),
        false => text.to_owned(),
    };
    let root = parse_document(&SourceText::decode(None, text.as_bytes())?)?;
    let (is_unnamed, asks_to_inherit) = (is_entry(&root), text.contains("inherit_env"));
    let whole = match is_unnamed {
        true => format!(r#"{{"mcpServers": {{"{UNNAMED}": {}}}}}"#, root.to_json()),
        false if root.entries().any(|(.., value)| is_entry(value)) => {
            format!(r#"{{"mcpServers": {}}}"#, root.to_json())
        }
        false => text,
    };
    let Export { servers, warnings, .. } =
        export(&SourceText::decode(None, whole.as_bytes())?, "default", None)?;
    if servers.is_empty() {
        let why = r#"the text has no server; paste JSON such as {"mcpServers": {"NAME": {…}}}"#;
        return Err(EditError::Refused(why.to_owned()));
    }
    let servers = servers.into_iter().map(|(name, exported)| {
        let (name, error) =
            (if is_unnamed { String::new() } else { name }, exported.as_ref().err().cloned());
        let (mut entry, variables) = exported.ok().map(|it| (it.entry, it.variables)).unzip();
        // Some editors pass their whole environment on, and an import keeps that. A gateway's
        // environment must not go to a server only because a README was written for such an editor.
        if let Some(entry) = entry.as_mut().filter(|_| !asks_to_inherit) {
            entry.retain(|key, value| key != "inherit_env" || *value != true);
        }
        ParsedServer { name, entry, variables: variables.unwrap_or_default(), error }
    });
    let warnings = warnings.iter().map(|warning| warning.message().to_owned());
    Ok(ParsedServers { servers: servers.collect(), warnings: warnings.collect() })
}

fn is_entry(node: &ConfigNode) -> bool {
    ENDPOINT_KEYS.iter().any(|key| node.get(key).is_some_and(|value| !value.is_map()))
}

/// The content of a Markdown code block, or else the text itself.
fn without_fence(text: &str) -> &str {
    let inner =
        text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inner.map_or(text, |(_language, code)| code.trim())
}
