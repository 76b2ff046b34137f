//! Tests of the whole path from text to resolved servers. No test starts a command.

mod dialects;
mod documents;
mod foreign;
mod globs;
mod resolving;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::syntax::dotenv;
use super::*;

fn entry<'a>(config: &'a Config, name: &str) -> &'a ServerEntry {
    let found = config.top.servers.iter().find(|entry| entry.name() == name);
    found.unwrap_or_else(|| panic!("no server {name}: {:?}", config.diagnostics()))
}

fn server(config: &Config, name: &str) -> ServerConfig {
    match entry(config, name) {
        ServerEntry::Valid(server) => (**server).clone(),
        ServerEntry::Invalid { reason, .. } => panic!("{name} is invalid: {reason}"),
    }
}

/// A config whose one server, `s`, has these keys.
fn with_keys(keys: &str) -> Config {
    Config::parse(&format!("mcp_servers:\n  s: {{{keys}}}\n")).unwrap()
}

/// The server whose entry has these keys.
fn server_with(keys: &str) -> ServerConfig {
    server(&with_keys(keys), "s")
}

/// Why the server `name` is invalid.
fn reason(config: &Config, name: &str) -> String {
    match entry(config, name) {
        ServerEntry::Invalid { reason, .. } => reason.clone(),
        ServerEntry::Valid(_) => panic!("{name} is valid"),
    }
}

/// The error for a config that is refused as a whole.
fn failure(text: &str) -> String {
    Config::parse(text).expect_err("the config should be refused").to_string()
}

/// Resolves for a client in `/project`, whose home is `/home/user`.
fn resolve(server: &ServerConfig, env: &[(&str, &str)]) -> Result<ServerConfig, ResolveError> {
    let env = [env, &[("HOME", "/home/user")]].concat();
    let variables = env.iter().rev().map(|(name, value)| ((*name).into(), (*value).into()));
    server.resolve_for(Path::new("/project"), &variables.collect())
}

fn launch(server: &ServerConfig) -> CommandSpec {
    match &server.endpoint {
        ServerEndpoint::Stdio(launch) => launch.clone(),
        ServerEndpoint::Remote(_) => panic!("the server is remote"),
    }
}

fn remote(server: &ServerConfig) -> RemoteEndpoint {
    match &server.endpoint {
        ServerEndpoint::Remote(remote) => remote.clone(),
        ServerEndpoint::Stdio(_) => panic!("the server is local"),
    }
}

fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// Reads `content` as if it were the file `name`.
fn read_as(name: &str, content: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let mut config = Config::default();
    config.add_file(&SourceText::decode(Some(Path::new(name)), content.as_ref())?)?;
    Ok(config.finish())
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
