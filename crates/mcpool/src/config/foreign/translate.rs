//! Translates one server's entry to mcpool's own keys.

use super::editable_map::EditableMap;
use super::program::Program;
use super::{FileDialect, command_line, dialects, filters, variables};
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::map_reader::{MapReader, Warnings};
use crate::config::syntax::urls::has_sse_path;
use crate::config::syntax::variables::VariableStyle;

/// Other programs' keys, each with mcpool's key of the same meaning.
const RENAMED: &[(&str, &str)] = &[
    ("cmd", "command"),
    ("uri", "url"),
    ("serverUrl", "url"),
    ("environment", "env"),
    ("envs", "env"),
    ("http_headers", "headers"),
    ("tool_timeout_sec", "timeout"),
    ("startup_timeout_sec", "connect_timeout"),
];

/// Keys that matter only to the program that wrote them. The first three skip its confirmation
/// prompts; they are not filters.
const IRRELEVANT: &[&str] = &[
    "autoApprove",
    "alwaysAllow",
    "default_tools_approval_mode",
    "alwaysLoad",
    "watchPaths",
    "dev",
    "gallery",
    "version",
    "source",
    "settings",
    "required",
    "bundled",
    "display_name",
];

impl FileDialect {
    /// The entry in mcpool's keys, and the style of the variables in its command line or URL.
    pub fn translate(
        &self,
        name: &str,
        written: &ConfigNode,
        warnings: &Warnings,
    ) -> Result<(ConfigNode, VariableStyle), Diagnostic> {
        let program = self.program.of_entry(written);
        let mut entry = EditableMap::new(written);
        flatten(&mut entry);
        dialects::translate(&mut entry, program)?;
        self.timeouts(&mut entry, program, warnings);
        for (from, to) in RENAMED {
            entry.rename(from, to);
        }
        for key in IRRELEVANT {
            entry.take(key);
        }
        transport(&mut entry, program)?;
        command_line::warn_of_escaped_paths(&entry, warnings);
        command(&mut entry);
        self.switches(&mut entry, name, program, warnings)?;
        gather_oauth(&mut entry, program);
        filters::translate(&mut entry, name, program, self.root.as_ref(), warnings)?;
        // A file that may be mcpool's uses the standard variable style, even in an entry that was
        // pasted from another program.
        let style = if self.program.is_own() { VariableStyle::Standard } else { program.style() };
        let style = variables::translate(&mut entry, program, style, warnings)?;
        if program == Program::Omnigent && entry.get("retry").is_some() {
            entry.set_default_in("retry", "max_retries", written.with_number(7));
            entry.set_default_in("retry", "backoff_base_s", written.with_number(2));
        }
        Ok((entry.to_node(), style))
    }

    /// Converts timeouts to seconds. Where the program's unit is unknown, the size of the number
    /// decides, with a warning.
    fn timeouts(&self, entry: &mut EditableMap, program: Program, warnings: &Warnings) {
        let from_millis = |node: &ConfigNode| match node.number() {
            Some(millis) => node.with_number(millis / 1000.0),
            None => node.clone(),
        };
        if let Some(node) = entry.take("startup_timeout_ms") {
            entry.set_default("startup_timeout_sec", from_millis(&node));
        }
        let shared = self.root.as_ref().and_then(|root| match program {
            Program::Zed => root.get("context_server_timeout"),
            Program::OpenCode => root.find(&["mcp", "timeout"]),
            _ => None,
        });
        let own_stages = entry.take_if("timeout", ConfigNode::is_map);
        for stages in own_stages.iter().chain(shared.filter(|it| it.is_map())) {
            for (stage, key) in [("execution", "tool_timeout_sec"), ("startup", "connect_timeout")]
            {
                if let Some(node) = stages.get(stage) {
                    entry.set_default(key, from_millis(node));
                }
            }
        }
        let Some(node) = entry.get("timeout").or(shared).cloned() else { return };
        let Some(number) = node.number() else { return };
        let in_millis = match program {
            Program::ClaudeCode if number < 1000.0 => {
                let ignored = node.warning("Claude Code ignores a `timeout` under 1000 ms");
                warnings
                    .add(ignored.revealing().help("write milliseconds, or a unit, as in \"30s\""));
                entry.take("timeout");
                return;
            }
            Program::ClaudeCode | Program::Copilot | Program::Gemini | Program::OpenCode => true,
            Program::Mcpool | Program::Hermes | Program::Omnigent => false,
            Program::Cline | Program::Roo | Program::Codex | Program::Goose => false,
            _ => {
                let is_round = number >= 1000.0 && number % 1000.0 == 0.0;
                let guess = number >= 5000.0 || (is_round && program != Program::Zed);
                if guess {
                    let guessed =
                        node.warning("`timeout` is so large that it is read as milliseconds");
                    warnings.add(guessed.revealing().help("write a unit, as in \"30s\""));
                }
                guess
            }
        };
        entry.set("timeout", if in_millis { from_millis(&node) } else { node });
    }

    /// Translates the keys that disable a server, and reports those that mcpool does not apply.
    fn switches(
        &self,
        entry: &mut EditableMap,
        name: &str,
        program: Program,
        warnings: &Warnings,
    ) -> Result<(), Diagnostic> {
        let map = entry.to_node();
        let reader = MapReader::new(Some(&map), warnings);
        if let Some(node) = entry.get("disabled")
            && node.text().is_some_and(|text| text.contains(['$', '{']))
        {
            return Err(node
                .error("`disabled` takes no variable")
                .help("write `enabled: ${NAME}`"));
        }
        let disabled = reader.flag("disabled", false);
        if let Some(node) = entry.take("disabled") {
            entry.set_default("enabled", node.with_flag(true));
        }
        if disabled || self.switches.is_off(name) {
            entry.set("enabled", map.with_flag(false));
        }
        // Gemini CLI's `trust` only skips its confirmation prompt.
        if program == Program::Gemini
            && let Some(trust) = entry.take_if("trust", ConfigNode::is_bool)
            && self.program != Program::Gemini
        {
            let ignored = trust.warning("`trust` is read as Gemini CLI's, and ignored");
            warnings.add(ignored.revealing().help("mcpool's own is \"full\" or \"untrusted\""));
        }
        if let Some(node) = entry.take("sandboxEnabled").filter(|it| it.flag() != Some(false)) {
            let unsafe_to_drop = node.error("VS Code's sandbox rules are not applied by mcpool");
            if entry.get("sandbox").is_none() {
                return Err(unsafe_to_drop.help("give the entry a `sandbox` of mcpool's own"));
            }
        }
        if let Some(helper) = entry.take("headersHelper") {
            let ignored = helper.warning("`headersHelper` is not run");
            warnings.add(ignored.help("if you trust it, write it as `auth: {command: […]}`"));
        }
        Ok(())
    }
}

/// Lifts Cline's `transport: {…}` and Zed's `command: {…}` into the entry.
fn flatten(entry: &mut EditableMap) {
    for outer in ["transport", "command"] {
        let Some(map) = entry.take_if(outer, ConfigNode::is_map) else { continue };
        for (name, _, node) in map.entries().take(64) {
            entry.set_default(if name == "path" { "command" } else { name }, node.clone());
        }
    }
}

/// mcpool's name for a transport in any program's spelling, and whether SSE is its fallback.
fn transport_named(spelling: &str) -> Option<(&'static str, bool)> {
    Some(match spelling.replace(['-', '_', ' '], "").to_lowercase().as_str() {
        "stdio" | "local" => ("stdio", false),
        "http" | "streamablehttp" | "streamable" | "httpstream" => ("http", false),
        "remote" | "auto" => ("http", true),
        "sse" => ("sse", false),
        _ => return None,
    })
}

pub(super) fn declares_transport(entry: &ConfigNode) -> bool {
    entry.get("type").and_then(ConfigNode::text).and_then(transport_named).is_some()
}

/// Sets `transport` from any program's spelling of it, or from that program's default.
fn transport(entry: &mut EditableMap, program: Program) -> Result<(), Diagnostic> {
    entry.take_if("type", |kind| kind.text() == Some("mcp"));
    entry.rename("type", "transport");
    entry.rename("transportType", "transport");
    if let Some(url) = entry.take("httpUrl") {
        entry.set("transport", url.with_text("http"));
        entry.set("url", url);
    }
    let Some(node) = entry.get("transport").cloned() else {
        match (program, entry.get("command"), entry.get("url")) {
            (Program::Cline, Some(command), Some(_)) => {
                entry.set("transport", command.with_text("stdio"));
            }
            (Program::Cline, None, Some(url)) => entry.set("transport", url.with_text("sse")),
            (Program::Codex | Program::Roo, Some(command), Some(_)) => {
                return Err(command
                    .error("there is both a `command` and a `url`")
                    .help("keep one"));
            }
            _ => {}
        }
        return Ok(());
    };
    let Some((name, falls_back)) = node.text().and_then(transport_named) else { return Ok(()) };
    if program == Program::Omnigent {
        let others: &[&str] =
            if name == "stdio" { &["url", "headers"] } else { &["command", "args", "env"] };
        if let Some((key, other)) = others.iter().find_map(|key| Some((key, entry.get(key)?))) {
            let problem = other.error(format!("`{key}` does not go with `transport: {name}`"));
            return Err(problem.help("remove it, or change the transport"));
        }
        // To omnigent, `http` means any remote server.
        let url = entry.get("url").and_then(ConfigNode::text);
        if name == "http" && url.is_some_and(has_sse_path) {
            entry.set("transport", node.with_text("sse"));
            return Ok(());
        }
    }
    entry.set("transport", node.with_text(name));
    if name == "http" && (falls_back || matches!(program, Program::VsCode | Program::Omnigent)) {
        entry.set_default("sse_fallback", node.with_flag(true));
    }
    Ok(())
}

/// Splits a `command` that holds arguments too, as a list or as one line.
fn command(entry: &mut EditableMap) {
    let Some(node) = entry.get("command").cloned() else { return };
    let args = match entry.get("args") {
        Some(args) => args.items().unwrap_or(std::slice::from_ref(args)).to_vec(),
        None => Vec::new(),
    };
    let words = match (node.items(), node.text()) {
        (Some(words), _) => words.to_vec(),
        (_, Some(line)) if args.is_empty() => {
            let words = command_line::split(line).unwrap_or_default();
            words.iter().map(|word| node.with_text(word)).collect()
        }
        _ => return,
    };
    if let [program, rest @ ..] = &words[..] {
        entry.set("command", program.clone());
        if !rest.is_empty() {
            entry.set("args", node.with_items([rest, &args].concat()));
        }
    }
}

/// Gathers the OAuth client's settings under `oauth`, in snake case.
fn gather_oauth(entry: &mut EditableMap, program: Program) {
    let is_cursors = |auth: &ConfigNode| auth.get("CLIENT_ID").or(auth.get("scopes")).is_some();
    if let Some(auth) = entry.take_if("auth", |auth| is_cursors(auth) && auth.get("type").is_none())
    {
        entry.set("auth", auth.with_text("oauth"));
        entry.set_default("oauth", auth);
    }
    for (from, to) in [("scopes", "scopes"), ("oauth_resource", "resource")] {
        if let Some(node) = entry.take(from) {
            entry.set_default_in("oauth", to, node);
        }
    }
    entry.take_if("oauth", |oauth| {
        oauth.flag().or(oauth.get("enabled").and_then(ConfigNode::flag)) == Some(false)
    });
    let Some(written) = entry.get("oauth").filter(|oauth| oauth.is_map()).cloned() else { return };
    let mut oauth = EditableMap::new(&written);
    oauth.take("enabled");
    // Claude Code's redirect URI has this host, and so has the one that its users registered.
    if oauth.get("callbackPort").is_some() && program != Program::OpenCode {
        oauth.set_default("redirect_host", written.with_text("localhost"));
    }
    for (from, to) in [
        ("CLIENT_ID", "client_id"),
        ("clientId", "client_id"),
        ("CLIENT_SECRET", "client_secret"),
        ("clientSecret", "client_secret"),
        ("redirectUri", "redirect_uri"),
        ("authorizationUrl", "authorization_url"),
        ("tokenUrl", "token_url"),
        ("authServerMetadataUrl", "metadata_url"),
        ("callbackPort", "redirect_port"),
        ("callback_port", "redirect_port"),
    ] {
        oauth.rename(from, to);
    }
    if let Some(scopes) = oauth.take("scopes") {
        let items = scopes.items().unwrap_or(std::slice::from_ref(&scopes));
        let names: Vec<_> = items.iter().filter_map(ConfigNode::text).collect();
        oauth.set_default("scope", scopes.with_text(&names.join(" ")));
    }
    entry.set("oauth", oauth.to_node());
    if !program.is_own() && program != Program::Hermes {
        entry.set_default("auth", written.with_text("oauth"));
    }
}
