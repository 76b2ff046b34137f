//! Warnings about patterns that compile but match nothing, as a misspelt name does.
//!
//! A server's name is checked when the config is loaded, and a tool's or a prompt's as soon as the
//! servers that could have it have listed. Resources are often not listed, so no URI is checked.

use std::sync::atomic::Ordering;

use mcpool::internal::calls::{Catalog, ListKind};
use mcpool::internal::config::Globs;
use mcpool::internal::text::printable;
use mcpool::{AgentSpec, Config, Diagnostic};

use super::DEFAULT_AGENT;
use super::levels::RuleLevels;
use super::rule::{Rule, Rules};
use super::selector::WrittenPattern;
use crate::input::SubjectKind;
use crate::level::Level;
use crate::log_target;

impl WrittenPattern {
    fn globs(&self) -> Globs {
        Globs::new(vec![self.text.clone()])
    }

    /// The text before the first wildcard.
    fn literal_start(&self) -> &str {
        self.text.split(['*', '?', '[']).next().unwrap_or_default()
    }

    /// Whether the pattern begins with `<server>__`.
    fn begins_with(&self, server: &str) -> bool {
        self.text.strip_prefix(server).is_some_and(|rest| rest.starts_with("__"))
    }

    /// Whether the pattern, in this rule, could match the server or something on it.
    fn could_match(&self, rule: &Rule, server: &str) -> bool {
        let Some(kind) = self.kind else { return self.globs().matches(server) };
        let start = self.literal_start();
        let is_open = start.len() < self.text.len() && format!("{server}__").starts_with(start);
        let is_uri = kind == SubjectKind::Resource
            && !start.split(':').next().unwrap_or_default().contains("__");
        rule.selector.covers(kind, server) && (self.begins_with(server) || is_open || is_uri)
    }

    fn noun(&self) -> &'static str {
        self.kind.map_or("server", SubjectKind::name)
    }

    fn warning(&self, rule: &Rule) -> String {
        let (text, noun) = (printable(&self.text), self.noun());
        format!("`{text}` in the rule `{}` matches no {noun}", rule.name)
    }

    fn help(&self) -> String {
        match self.kind {
            Some(kind) => {
                format!("name a {} as <server>__<its own name>, whatever its prefix", kind.name())
            }
            None => "write the name that the server has in `mcp_servers`".to_owned(),
        }
    }
}

/// Warnings for the patterns that fit no server in the config.
pub(crate) fn unknown_server_warnings(
    config: &Config,
    agent: &str,
    spec: &AgentSpec,
    rules: &Rules,
) -> Vec<Diagnostic> {
    if rules.is_empty() {
        return Vec::new();
    }
    let is_relevant = |name: &&str| agent == DEFAULT_AGENT || [agent, DEFAULT_AGENT].contains(name);
    let specs = config.agent_names().filter(is_relevant).filter_map(|name| config.agent(name));
    let servers: Vec<_> = specs.flat_map(AgentSpec::server_trust).map(|(name, _)| name).collect();
    let nodes = spec.section("policies").and_then(|list| list.items()).unwrap_or_default();
    let mut warnings = Vec::new();
    for (rule, node) in rules.all().iter().zip(nodes).filter(|_| !servers.is_empty()) {
        for pattern in &rule.selector.written {
            if !servers.iter().any(|server| pattern.could_match(rule, server)) {
                let node = node.get(&format!("{}s", pattern.noun())).unwrap_or(node);
                warnings.push(node.warning(pattern.warning(rule)).help(pattern.help()));
            }
        }
    }
    warnings
}

/// Logs a warning, once, for each pattern that matches nothing in an agent's catalog.
pub(crate) fn warn_of_unmatched_patterns(levels: RuleLevels, agent: &str, catalog: &Catalog) {
    for (level, rule) in levels.rules() {
        for pattern in &rule.selector.written {
            if !pattern.is_checked.load(Ordering::Relaxed)
                && let Some(matches) = matches_in(catalog, pattern, rule, level, agent)
                && !pattern.is_checked.swap(true, Ordering::Relaxed)
                && !matches
            {
                let (warning, agent) = (pattern.warning(rule), printable(agent));
                let help = pattern.help();
                tracing::warn!(target: log_target::RULE_FAULTS, "{warning} of the agent {agent}; {help}");
            }
        }
    }
}

/// A sentence for each pattern that matches nothing in an agent's whole catalog.
pub(crate) fn unmatched_patterns(
    levels: RuleLevels,
    agent: &str,
    catalog: &Catalog,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for (level, rule) in levels.rules() {
        for pattern in &rule.selector.written {
            if matches_in(catalog, pattern, rule, level, agent) == Some(false) {
                warnings.push(format!("{}; {}.", pattern.warning(rule), pattern.help()));
            }
        }
    }
    warnings
}

/// Whether the pattern matches anything in the catalog, or `None` if the catalog cannot tell.
fn matches_in(
    catalog: &Catalog,
    pattern: &WrittenPattern,
    rule: &Rule,
    level: Level,
    agent: &str,
) -> Option<bool> {
    let servers = catalog.server_completeness();
    let servers: Vec<_> = servers.filter(|(name, _)| pattern.could_match(rule, name)).collect();
    // A gateway's rule may be meant for the servers of another agent.
    let is_meant_here = level != Level::Gateway
        || servers.iter().any(|(name, _)| pattern.begins_with(name))
        || (agent == DEFAULT_AGENT && !servers.is_empty());
    let (kind, list) = match pattern.kind {
        _ if !is_meant_here => return None,
        Some(kind @ SubjectKind::Tool) => (kind, ListKind::Tools),
        Some(kind @ SubjectKind::Prompt) => (kind, ListKind::Prompts),
        Some(SubjectKind::Resource) | None => return Some(!servers.is_empty()),
    };
    if !servers.iter().all(|(_, is_complete)| *is_complete) {
        return None;
    }
    let globs = pattern.globs();
    Some(catalog.entries(list).iter().any(|entry| {
        let server = catalog.server_of(entry);
        rule.selector.covers(kind, server)
            && globs.matches(&[server, "__", entry.item().key()].concat())
    }))
}
