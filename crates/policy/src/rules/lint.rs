//! Warnings about rules that compile but can match nothing.

use mcpool::{AgentSpec, Config, Diagnostic};

use super::DEFAULT_AGENT;
use super::rule::Rules;

/// Warnings for the `tools` patterns that begin with the name of no server in the config.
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
    let prefixes: Vec<_> =
        specs.flat_map(AgentSpec::server_trust).map(|(name, _)| format!("{name}__")).collect();
    let names_no_server = |pattern: &&String| {
        let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
        let could_match = |prefix: &String| {
            start.starts_with(prefix) || (start.len() < pattern.len() && prefix.starts_with(start))
        };
        !prefixes.is_empty() && !prefixes.iter().any(could_match)
    };
    let nodes = spec.section("policies").and_then(|list| list.items()).unwrap_or_default();
    let warnings = rules.all().iter().zip(nodes).flat_map(|(rule, node)| {
        rule.tool_patterns().iter().filter(names_no_server).map(move |pattern| {
            let message = format!("`{pattern}` in the rule `{}` matches no tool", rule.name);
            let warning = node.get("tools").unwrap_or(node).warning(message);
            warning.help("name a tool as <server>__<its own name>, whatever its prefix")
        })
    });
    warnings.collect()
}
