//! Translates other programs' tool filters.

use std::collections::HashSet;

use super::editable_map::EditableMap;
use super::program::Program;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::globs::glob_matches;
use crate::config::syntax::map_reader::{MapReader, Warnings};

const ALLOW: &[&str] =
    &["enabled_tools", "enabledTools", "includeTools", "include_tools", "available_tools"];
const DENY: &[&str] = &["disabled_tools", "disabledTools", "excludeTools", "exclude_tools"];
/// The words that, beside `tool`, make an unknown key look like a filter.
const FILTER_WORDS: &[&str] = &[
    "allow", "block", "denied", "deny", "disable", "enable", "exclude", "filter", "include", "only",
];

/// Turns allow and deny lists into `tools`. Those programs subtract the deny list from the allow
/// list, while mcpool's `include` overrides `exclude`, so the subtraction is done here.
pub(super) fn translate(
    entry: &mut EditableMap,
    name: &str,
    program: Program,
    root: Option<&ConfigNode>,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    if program == Program::Codex {
        // Codex's `tools` holds each tool's approval mode, and is not a filter.
        let is_approvals =
            |tools: &ConfigNode| tools.is_map() && tools.entries().all(|it| it.2.is_map());
        entry.take_if("tools", is_approvals);
    }
    // Goose writes an empty list to mean every tool.
    entry.take_if("available_tools", |list| list.items().is_some_and(<[ConfigNode]>::is_empty));

    let map = entry.to_node();
    let reader = MapReader::new(Some(&map), warnings);
    let (mut allow, mut deny) = (None::<Vec<String>>, Vec::new());
    let mut location = None;
    for key in ALLOW.iter().chain(DENY) {
        location = entry.take(key).or(location);
        match reader.texts(key)? {
            Some(names) if ALLOW.contains(key) => allow.get_or_insert_default().extend(names),
            names => deny.extend(names.unwrap_or_default()),
        }
    }
    refuse_unknown_filters(&entry.to_node())?;
    if let Some(disabled) = root.and_then(|root| root.get("amp.tools.disable")) {
        let patterns = disabled.items().unwrap_or_default().iter().filter_map(ConfigNode::text);
        let prefix = format!("mcp__{name}__");
        // Amp's own tools have no prefix, and a name without one means every server's too.
        let own = patterns
            .filter_map(|it| tool_glob(it, &prefix).or((!it.starts_with("mcp__")).then_some(it)));
        deny.extend(own.map(str::to_owned));
        location = location.or(Some(disabled.clone()));
    }
    for key in ["tools", "permission"].into_iter().filter(|_| program == Program::OpenCode) {
        let Some(switches) = root.and_then(|root| root.get(key)) else { continue };
        let (switched_on, switched_off) = read_switches(switches, name);
        deny.extend(switched_off);
        allow = match (allow, switched_on) {
            (Some(own), Some(on)) => Some(
                on.into_iter().filter(|it| own.iter().any(|own| glob_matches(own, it))).collect(),
            ),
            (own, on) => own.or(on),
        };
        location = location.or(Some(switches.clone()));
    }
    // An allowed glob that overlaps a denied one is removed entirely: in doubt, a filter hides the tool.
    let denied: HashSet<_> = deny.iter().collect();
    let globs: Vec<_> = deny.iter().filter(|it| it.contains(['*', '?'])).collect();
    let is_denied = |it: &String| {
        denied.contains(it)
            || globs.iter().any(|glob| glob_matches(glob, it))
            || (it.contains(['*', '?']) && deny.iter().any(|denied| glob_matches(it, denied)))
    };
    allow.take_if(|allow| *allow == ["*"] && !deny.is_empty());
    allow.iter_mut().for_each(|allow| allow.retain(|it| !is_denied(it)));
    let Some(location) = location.filter(|_| allow.is_some() || !deny.is_empty()) else {
        return Ok(());
    };
    if entry.get("tools").is_some() {
        return Err(location
            .error("the entry has both `tools` and another program's tool filter")
            .help("keep only `tools`"));
    }
    let (key, names) = allow.map_or(("exclude", deny), |allow| ("include", allow));
    let names = location.with_items(names.iter().map(|name| location.with_text(name)));
    entry.set("tools", location.with_entries([(location.with_text(key), names)]));
    Ok(())
}

/// Refuses a key that looks like a tool filter and is not known, since the filter would be lost.
fn refuse_unknown_filters(entry: &ConfigNode) -> Result<(), Diagnostic> {
    for (name, key, value) in entry.entries() {
        let name = name.to_lowercase();
        let is_empty = value.is_null() || value.items().is_some_and(<[ConfigNode]>::is_empty);
        if name.contains("tool")
            && FILTER_WORDS.iter().any(|word| name.contains(word))
            && !is_empty
            && !name.starts_with("x-")
        {
            return Err(key
                .error("this key looks like a tool filter, which mcpool would not apply")
                .help("write `tools: {include: […]}` or `tools: {exclude: […]}`"));
        }
    }
    Ok(())
}

/// The glob over one server's own names that a glob over prefixed names comes to, if it covers any.
fn tool_glob<'a>(pattern: &'a str, prefix: &str) -> Option<&'a str> {
    match pattern.strip_prefix(prefix) {
        Some(tools) => Some(tools),
        None if pattern.ends_with('*') && glob_matches(pattern, prefix) => Some("*"),
        None => pattern.starts_with('*').then(|| pattern.strip_prefix("*_").unwrap_or(pattern)),
    }
}

/// Reads OpenCode's top-level `tools` or `permission`, which map globs over `<server>_<tool>` to on
/// or off. Later globs override earlier globs. Returns the allow list, if one results, and the deny
/// list.
fn read_switches(switches: &ConfigNode, server: &str) -> (Option<Vec<String>>, Vec<String>) {
    let (mut allow, mut deny) = (None::<Vec<String>>, Vec::<String>::new());
    let prefix = format!("{server}_");
    // A permission may be one word for all tools, or a map by what a call is about.
    let entries = switches.entries().map(|(pattern, _, switch)| (pattern, switch));
    for (pattern, switch) in entries.chain(switches.text().map(|_| ("*", switches))) {
        let Some(tools) = tool_glob(pattern, &prefix) else { continue };
        let switch = switch.get("*").unwrap_or(switch);
        match (switch.flag().or(switch.text().map(|word| word != "deny")), &mut allow) {
            (Some(false), _) if tools == "*" => (allow, deny) = (Some(Vec::new()), Vec::new()),
            (Some(true), _) if tools == "*" => (allow, deny) = (None, Vec::new()),
            (Some(true), Some(allow)) => allow.push(tools.to_owned()),
            (Some(true), None) => deny.retain(|denied| !glob_matches(tools, denied)),
            (Some(false), Some(allow)) => {
                allow.retain(|it| !glob_matches(tools, it) && !glob_matches(it, tools));
            }
            (Some(false), None) => deny.push(tools.to_owned()),
            (None, _) => {}
        }
    }
    (allow, deny)
}
