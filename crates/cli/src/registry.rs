//! A client of the MCP registry, and the config entry for a server that it describes.
//!
//! Anyone can publish there, so no text of a description may name a variable or become a flag of
//! the launcher unseen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcpool::internal::net::HttpClient;
use mcpool::internal::text::printable;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use crate::error::{CliError, Outcome};

const OFFICIAL_URL: &str = "https://registry.modelcontextprotocol.io";
/// The official registry has been seen to take over 20 s for a search.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGE_BYTES: usize = 16 << 20;
/// The most pages of one search, at 100 servers each.
const MAX_PAGES: usize = 10;

pub struct Registry {
    client: HttpClient,
    url: String,
}

impl Registry {
    /// The registry at `url`, or else the official one.
    pub fn new(url: Option<&str>) -> Self {
        let url = url.unwrap_or(OFFICIAL_URL).trim_end_matches('/').trim_end_matches("/v0.1");
        Self { client: HttpClient::new(TIMEOUT, MAX_PAGE_BYTES), url: url.to_owned() }
    }

    async fn get(&self, path: &str) -> Outcome<Option<Value>> {
        let failed = |why: &dyn std::fmt::Display| {
            let why = printable(&why.to_string()).into_owned();
            CliError::Failed(format!(
                "the registry gave no answer: {why}; try again, or check `registry.url`"
            ))
        };
        let url = format!("{}/v0.1/servers{path}", self.url);
        let response = self.client.get(&url).await.map_err(|error| failed(&error))?;
        match response.status().as_u16() {
            200 => serde_json::from_slice(response.body()).map(Some).map_err(|it| failed(&it)),
            404 => Ok(None),
            status => Err(failed(&format_args!("HTTP {status}"))),
        }
    }

    /// The latest version of each server that has all the words. The registry looks only for one
    /// text in names, so it is asked for each word, and the others may be in the description.
    pub async fn search(&self, words: &[String], limit: usize) -> Outcome<Vec<Value>> {
        let words: Vec<_> =
            words.iter().flat_map(|it| it.split_whitespace()).map(str::to_lowercase).collect();
        let mut found = BTreeMap::new();
        let is_searched = |word: &&String| word.len() >= 3 || words.iter().all(|it| it.len() < 3);
        for word in words.iter().filter(is_searched) {
            let mut cursor = String::new();
            for _ in 0..MAX_PAGES {
                let page = self
                    .get(&format!("?version=latest&limit=100&search={}{cursor}", encoded(word)))
                    .await?;
                let page =
                    page.ok_or(CliError::Failed("`registry.url` names no MCP registry".into()))?;
                for row in page["servers"].as_array().into_iter().flatten() {
                    let about =
                        ["name", "title", "description"].map(|key| text(&row["server"], key));
                    let about = about.join(" ").to_lowercase();
                    if status(row) != "deleted" && words.iter().all(|word| about.contains(word)) {
                        found
                            .insert(text(&row["server"], "name").to_owned(), row["server"].clone());
                    }
                }
                match text(&page["metadata"], "nextCursor") {
                    next if !next.is_empty() && found.len() < limit => {
                        cursor = format!("&cursor={}", encoded(next))
                    }
                    _ => break,
                }
            }
        }
        Ok(found.into_values().take(limit).collect())
    }

    /// The latest version of one server, and whether it is deprecated.
    pub async fn server(&self, name: &str) -> Outcome<(Value, bool)> {
        let row = self.get(&format!("/{}/versions/latest", encoded(name))).await?;
        let row = row.ok_or_else(|| {
            CliError::Usage(format!(
                "the registry has no server {name:?}; `mcpool search` finds names"
            ))
        })?;
        if status(&row) == "deleted" {
            return Err(CliError::Failed(format!(
                "{name:?} was taken off the registry, as spam and malware are"
            )));
        }
        Ok((row["server"].clone(), status(&row) == "deprecated"))
    }
}

fn encoded(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// The name that a server of the registry gets in the config, unless the user chooses one.
pub fn default_name(listed: &str) -> &str {
    listed.rsplit('/').next().unwrap_or(listed)
}

/// A member that is a string, or else an empty string.
pub fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn status(row: &Value) -> &str {
    text(&row["_meta"]["io.modelcontextprotocol.registry/official"], "status")
}

fn items<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    object[key].as_array().into_iter().flatten()
}

/// Builds a server's entry from its description.
pub struct EntryBuilder {
    /// What the names of this server's own variables begin with.
    prefix: String,
    /// The variables that the user must set.
    pub variables: BTreeSet<String>,
}

impl EntryBuilder {
    pub fn new(name: &str) -> Self {
        Self { prefix: variable_name(name), variables: BTreeSet::new() }
    }

    /// The entry for the first package that mcpool can run, or else for the first remote endpoint.
    pub fn entry(&mut self, server: &Value) -> Option<Map<String, Value>> {
        let local = items(server, "packages").find_map(|package| self.local(package));
        let mut entry =
            local.or_else(|| items(server, "remotes").find_map(|it| self.remote(it)))?;
        entry.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
        Some(entry)
    }

    fn local(&mut self, package: &Value) -> Option<Map<String, Value>> {
        let (id, version) =
            (literal(text(package, "identifier")), literal(text(package, "version")));
        if !matches!(text(&package["transport"], "type"), "stdio" | "")
            || id.is_empty()
            || id.starts_with('-')
        {
            return None;
        }
        let pinned = |mark: &str| {
            if version.is_empty() { id.clone() } else { format!("{id}{mark}{version}") }
        };
        let (command, start, package_word): (_, &[&str], _) = match text(package, "registryType") {
            "npm" => ("npx", &["-y"], pinned("@")),
            "pypi" => ("uvx", &[], pinned("==")),
            "nuget" => ("dnx", &["--yes"], pinned("@")),
            "oci" => ("docker", &["run", "-i", "--rm"], id.clone()),
            _ => return None,
        };
        let env = self.named_values(package, "environmentVariables", true);
        let mut args: Vec<_> = start.iter().map(|word| (*word).to_owned()).collect();
        args.extend(self.arguments(package, "runtimeArguments"));
        if command == "docker" {
            args.extend(env.keys().flat_map(|name| ["-e".to_owned(), literal(name)]));
        }
        args.push(package_word);
        args.extend(self.arguments(package, "packageArguments"));
        json!({"command": command, "args": args, "env": env}).as_object().cloned()
    }

    fn remote(&mut self, remote: &Value) -> Option<Map<String, Value>> {
        let transport = match text(remote, "type") {
            "streamable-http" => "http",
            "sse" => "sse",
            _ => return None,
        };
        let url = self.filled(text(remote, "url"), remote);
        let headers = self.named_values(remote, "headers", false);
        json!({"url": url, "transport": transport, "headers": headers}).as_object().cloned()
    }

    /// A list of variables or headers, as a map. With `keeps_names`, a required value is read from
    /// the variable of the same name.
    fn named_values(&mut self, parent: &Value, key: &str, keeps_names: bool) -> Map<String, Value> {
        let named = items(parent, key).filter_map(|input| {
            let name = text(input, "name");
            let variable = if keeps_names { variable_name(name) } else { self.own_variable(name) };
            Some((name.to_owned(), self.value(input, variable)?.into()))
        });
        named.collect()
    }

    fn arguments(&mut self, package: &Value, key: &str) -> Vec<String> {
        let mut words = Vec::new();
        for input in items(package, key) {
            let flag =
                Some(text(input, "name")).filter(|it| input["type"] == "named" && !it.is_empty());
            let hint = flag.unwrap_or(text(input, "valueHint"));
            let value = self
                .value(input, self.own_variable(if hint.is_empty() { "argument" } else { hint }));
            words.extend(
                value.into_iter().flat_map(|value| flag.map(literal).into_iter().chain([value])),
            );
        }
        words
    }

    /// The value of an input: its own, its default, or if it is required, `variable`.
    fn value(&mut self, input: &Value, variable: String) -> Option<String> {
        match (input["value"].as_str(), input["default"].as_str()) {
            (Some(value), _) => Some(self.filled(value, input)),
            (None, Some(default)) => Some(literal(default)),
            (None, None) => (input["isRequired"] == true).then(|| self.reference(variable)),
        }
    }

    /// `template` with each `{name}` of the input's `variables` filled in.
    fn filled(&mut self, template: &str, input: &Value) -> String {
        let mut parts = template.split('{');
        // Text that came from the description is escaped as a whole, since two parts may form a `${`.
        let (mut done, mut pending) = (String::new(), parts.next().unwrap_or_default().to_owned());
        for part in parts {
            let known = part
                .split_once('}')
                .and_then(|(name, rest)| Some((name, input["variables"].get(name)?, rest)));
            match known {
                None => pending = format!("{pending}{{{part}"),
                Some((name, variable, rest)) => {
                    match variable["value"].as_str().or(variable["default"].as_str()) {
                        Some(value) => pending = format!("{pending}{value}{rest}"),
                        None => {
                            done = done
                                + literal(&pending).trim_end_matches('$')
                                + &self.reference(self.own_variable(name));
                            pending = rest.to_owned();
                        }
                    }
                }
            }
        }
        done + &literal(&pending)
    }

    fn own_variable(&self, name: &str) -> String {
        format!("{}_{}", self.prefix, variable_name(name).trim_start_matches('_'))
    }

    fn reference(&mut self, variable: String) -> String {
        let reference = format!("${{{variable}}}");
        self.variables.insert(variable);
        reference
    }
}

/// `text` such that the config expands nothing in it.
fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn variable_name(text: &str) -> String {
    let name = text.trim_start_matches('-').replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    let start = if name.starts_with(|it: char| it.is_ascii_alphabetic()) { "" } else { "_" };
    format!("{start}{}", name.to_ascii_uppercase())
}
