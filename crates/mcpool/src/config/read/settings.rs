//! Reads the settings of the whole pool from the top level of a file.

use super::unknown_keys::optional_strict_map;
use crate::config::model::keys;
use crate::config::model::osv::{ON_FAILURE, OsvSettings};
use crate::config::model::settings::PoolSettings;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::map_reader::{MAX_COUNT, MapReader};
use crate::config::syntax::urls::parse_url;

impl PoolSettings {
    /// Overwrites the settings that this file sets, and keeps the others.
    pub(super) fn update(&mut self, root: MapReader<'_>) -> Result<(), Diagnostic> {
        let wait = root
            .duration_or_zero("startup_wait")?
            .or(root.duration_or_zero("mcp_discovery_timeout")?);
        set(&mut self.startup_wait, wait);
        let max_agents = root.nested("pool")?.count("max_agents", 1..=MAX_COUNT)?;
        set(&mut self.max_agents, max_agents.map(|it| it as usize));

        self.osv.update(root)?;
        let daemon = root.nested("daemon")?;
        set(&mut self.daemon.idle_exit, daemon.duration_or_zero("idle_exit")?);
        set(&mut self.daemon.linger, daemon.duration_or_zero("linger")?);
        set(&mut self.daemon.idle_sleep, daemon.duration_or_off("idle_sleep")?);
        set(&mut self.daemon.handshake_wait, daemon.duration_or_zero("handshake_wait")?);
        let registry = root.nested("registry")?;
        if let (Some(url), Some(node)) = (registry.text("url")?, registry.get("url")) {
            let problem = |why| node.error(format!("`url` {why}")).help("write a whole URL");
            self.registry_url = Some(parse_url(&url).map_err(problem)?.into());
        }

        let (reader, limits) = (root.nested("limits")?, &mut self.limits);
        let count =
            |key, range| Ok::<_, Diagnostic>(reader.count(key, range)?.map(|it| it as usize));
        set(&mut limits.message_bytes, reader.bytes("message_bytes")?);
        set(&mut limits.json_depth, count("json_depth", 8..=1024)?);
        set(&mut limits.list_pages, count("list_pages", 1..=MAX_COUNT)?);
        set(&mut limits.list_items, count("list_items", 1..=MAX_COUNT)?);
        // A shortened name needs room for its hash suffix.
        set(&mut limits.name_length, count("name_length", 16..=1024)?);
        set(&mut limits.connections, count("connections", 1..=MAX_COUNT)?);
        set(&mut limits.stall, reader.duration("stall")?);
        set(&mut limits.client_sessions, count("client_sessions", 1..=MAX_COUNT)?);
        set(&mut limits.session_idle, reader.duration("session_idle")?);
        set(&mut limits.calls_in_flight, count("calls_in_flight", 1..=MAX_COUNT)?);
        set(&mut limits.parked_calls, count("parked_calls", 0..=MAX_COUNT)?);
        set(&mut limits.buffered_bytes, reader.bytes("buffered_bytes")?);
        set(&mut limits.drain, reader.duration_or_zero("drain")?);
        set(&mut limits.code_compute, reader.duration("code_compute")?);
        set(&mut limits.code_timeout, reader.duration("code_timeout")?);
        set(&mut limits.code_memory_bytes, reader.bytes("code_memory_bytes")?);
        set(&mut limits.code_output_bytes, reader.bytes("code_output_bytes")?);
        set(&mut limits.code_calls, count("code_calls", 1..=100_000)?);
        set(&mut limits.code_scripts, count("code_scripts", 1..=1024)?);
        Ok(())
    }
}

fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

impl OsvSettings {
    pub(super) fn update(&mut self, root: MapReader<'_>) -> Result<(), Diagnostic> {
        let reader = match optional_strict_map(root, "osv", keys::OSV)? {
            Some(Some(reader)) => reader,
            Some(None) => {
                self.endpoint = None;
                return Ok(());
            }
            None => return Ok(()),
        };
        if let (Some(url), Some(node)) = (reader.text("endpoint")?, reader.get("endpoint")) {
            let problem = |why| node.error(format!("`endpoint` {why}")).help("write a whole URL");
            self.endpoint = Some(parse_url(&url).map_err(problem)?.into());
        }
        self.on_failure = reader.choice("on_failure", ON_FAILURE)?.unwrap_or(self.on_failure);
        self.timeout = reader.duration("timeout")?.unwrap_or(self.timeout);
        self.cache_for = reader.duration_or_zero("cache_for")?.unwrap_or(self.cache_for);
        self.allow.extend(reader.texts("allow")?.unwrap_or_default());
        Ok(())
    }
}
