//! Shows the config as JSON, in mcpool's own keys, for listings and for digests.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::base::provider::Provider;
use crate::config::model::agent::{AgentSpec, ENDPOINT_KEYS, SamplerConfig, ServerEntry};
use crate::config::model::config::Config;
use crate::config::model::endpoint::{RemoteTransport, ServerEndpoint, TlsVerification};
use crate::config::model::exposure::EXPOSURES;
use crate::config::model::osv::{ON_FAILURE, OsvSettings};
use crate::config::model::search::SearchSettings;
use crate::config::model::server::{DEFAULT_TIMEOUT, PROTOCOLS, SHARES, ServerConfig, TRUSTS};
use crate::config::model::{keys, secrets};
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::variables::VariableStyle;

/// The text that is shown in place of a secret.
pub const MASK: &str = "***";

impl Config {
    /// The config as understood, in mcpool's own keys. Variables are not expanded, and the values
    /// of `env` and `headers` are masked, as are passwords and tokens elsewhere.
    pub fn show(&self) -> Value {
        let limits = self.limits();
        let mut shown = self.top.show();
        shown["timeout"] = seconds(self.top.timeout.unwrap_or(DEFAULT_TIMEOUT));
        shown["startup_wait"] = seconds(self.settings.startup_wait);
        shown["pool"] = json!({"max_agents": self.settings.max_agents});
        shown["osv"] = self.settings.osv.show();
        let daemon = self.daemon();
        shown["daemon"] = json!({
            "idle_exit": seconds(daemon.idle_exit),
            "linger": seconds(daemon.linger),
            "idle_sleep": seconds(daemon.idle_sleep.unwrap_or_default()),
            "handshake_wait": seconds(daemon.handshake_wait),
        });
        if let Some(url) = &self.settings.registry_url {
            let mask = |url: String, secret: &str| url.replace(secret, MASK);
            shown["registry"]["url"] =
                secrets::in_url(url).into_iter().fold(url.clone(), mask).into();
        }
        shown["limits"] = json!({
            "message_bytes": limits.message_bytes,
            "json_depth": limits.json_depth,
            "list_pages": limits.list_pages,
            "list_items": limits.list_items,
            "name_length": limits.name_length,
            "connections": limits.connections,
            "stall": seconds(limits.stall),
            "client_sessions": limits.client_sessions,
            "session_idle": seconds(limits.session_idle),
            "calls_in_flight": limits.calls_in_flight,
            "parked_calls": limits.parked_calls,
            "buffered_bytes": limits.buffered_bytes,
            "drain": seconds(limits.drain),
            "code_compute": seconds(limits.code_compute),
            "code_timeout": seconds(limits.code_timeout),
            "code_memory_bytes": limits.code_memory_bytes,
            "code_output_bytes": limits.code_output_bytes,
            "code_calls": limits.code_calls,
            "code_scripts": limits.code_scripts,
        });
        for (name, spec) in &self.agents {
            shown["agents"][name] = spec.show();
        }
        for (key, node) in &self.sections {
            shown[*key] = node.to_json();
            mask_section(&mut shown[*key], false);
        }
        shown
    }
}

impl AgentSpec {
    /// The spec as understood, masked as in [`Config::show`]. Servers that could not be read are
    /// under `invalid`, each with its reason.
    pub fn show(&self) -> Value {
        let mut shown = json!({"mcp_servers": {}});
        for entry in &self.servers {
            match entry {
                ServerEntry::Valid(server) => shown["mcp_servers"][&server.name] = server.show(),
                ServerEntry::Invalid { name, reason } => shown["invalid"][name] = json!(reason),
            }
        }
        let optional = [
            ("servers", (!self.borrowed.is_empty()).then(|| json!(self.borrowed))),
            ("tool_prefix", self.tool_prefix.as_deref().map(Value::from)),
            ("expose", self.expose.map(|expose| name_of(EXPOSURES, expose).into())),
            ("keep_listed", self.keep_listed.as_ref().map(|globs| globs.patterns().into())),
            (
                "schema_dialect",
                self.schema_dialect.map(|it| it.map_or("none", Provider::name).into()),
            ),
            ("search", self.search.as_ref().map(SearchSettings::show)),
            ("sampler", self.sampler.as_ref().map(|sampler| sampler.show())),
            ("timeout", self.timeout.map(seconds)),
        ];
        let sections = self.sections.iter().map(|(key, node)| {
            let mut value = node.to_json();
            if *key == "policies" {
                self.mask_webhooks(&mut value);
            }
            (*key, Some(value))
        });
        for (key, value) in optional.into_iter().chain(sections) {
            if let Some(value) = value {
                shown[key] = value;
            }
        }
        shown
    }

    /// Masks the secrets in `rules`, which is `policies` as JSON.
    fn mask_webhooks(&self, rules: &mut Value) {
        for (rule, endpoint) in rules.as_array_mut().into_iter().flatten().zip(&self.webhooks) {
            let Some(shown) = endpoint.as_ref().map(|endpoint| endpoint.show()) else { continue };
            for key in ENDPOINT_KEYS {
                if let Some(written) = rule["webhook"].get_mut(key) {
                    *written = shown[key].clone();
                }
            }
        }
    }
}

impl SamplerConfig {
    fn show(&self) -> Value {
        let endpoint = self.endpoint.show();
        let shown = ENDPOINT_KEYS.iter().filter_map(|key| Some((*key, endpoint.get(key)?.clone())));
        shown.chain([("model", self.model.as_str().into())]).collect()
    }
}

impl SearchSettings {
    fn show(&self) -> Value {
        let endpoint = self.endpoint.as_ref().map(|endpoint| endpoint.show()).unwrap_or_default();
        let shown = ENDPOINT_KEYS.iter().filter_map(|key| Some((*key, endpoint.get(key)?.clone())));
        let own = [
            ("model", &self.model),
            ("query_prefix", &self.query_prefix),
            ("document_prefix", &self.document_prefix),
        ];
        let own = own.into_iter().filter(|(_, text)| !text.is_empty());
        shown.chain(own.map(|(key, text)| (key, text.as_str().into()))).collect()
    }
}

impl OsvSettings {
    fn show(&self) -> Value {
        let Some(endpoint) = &self.endpoint else { return false.into() };
        let mask = |url: String, secret: &str| url.replace(secret, "***");
        json!({
            "endpoint": secrets::in_url(endpoint).into_iter().fold(endpoint.clone(), mask),
            "on_failure": name_of(ON_FAILURE, self.on_failure),
            "timeout": self.timeout.as_secs_f64(),
            "cache_for": self.cache_for.as_secs_f64(),
            "allow": self.allow,
        })
    }
}

impl ServerConfig {
    /// The entry as understood, masked as in [`Config::show`].
    pub fn show(&self) -> Value {
        let mut shown = self.chosen_settings(&["transport", "args", "enabled", "timeout"]);
        for key in ["env", "headers"] {
            let values = shown.get_mut(key).and_then(Value::as_object_mut);
            values.into_iter().flat_map(Map::values_mut).for_each(|value| *value = MASK.into());
        }
        for key in keys::sections(keys::SERVER) {
            shown.get_mut(key).into_iter().for_each(|section| mask_section(section, false));
        }
        if let Some(passphrase) = shown.get_mut("client_cert").and_then(|it| it.get_mut(2)) {
            *passphrase = MASK.into();
        }
        let is_variable = |text: &str| text.contains("${") || self.style.has_references(text);
        let mask = |text: &str, secrets: Vec<&str>| {
            let literal = secrets.into_iter().filter(|it| !is_variable(it));
            Value::from(literal.fold(text.to_owned(), |text, secret| text.replace(secret, MASK)))
        };
        let (key, masked) = match &self.endpoint {
            ServerEndpoint::Stdio(launch) => {
                let args = launch.args.iter().zip(secrets::in_arguments(&launch.args));
                ("args", args.map(|(arg, secrets)| mask(arg, secrets)).collect())
            }
            ServerEndpoint::Remote(remote) => {
                if let Some(document) = &remote.openapi {
                    shown.insert("openapi".to_owned(), mask(document, secrets::in_url(document)));
                }
                ("url", mask(&remote.url, secrets::in_url(&remote.url)))
            }
        };
        shown.insert(key.to_owned(), masked);
        shown.into()
    }

    /// The settings that the entry sets, and those in `always`. Nothing is masked.
    pub(super) fn chosen_settings(&self, always: &[&str]) -> Map<String, Value> {
        let mut settings = self.settings();
        settings.retain(|key, value| {
            let written = self.written.get(key).or(self.written.find(&["lifecycle", key]));
            if let Some(nested) = value.as_object_mut()
                && ["tools", "retry", "breaker", "sampling", "elicitation"].contains(&key.as_str())
            {
                let map = written.filter(|written| written.is_map());
                let shorthand = |key: &str| key == "enabled" || key == "include";
                nested.retain(|key, _| map.map_or(shorthand(key), |map| map.get(key).is_some()));
            }
            !value.is_null() && (written.is_some() || always.contains(&key.as_str()))
        });
        settings
    }

    /// Every setting, defaults included. Nothing is masked.
    pub(in crate::config) fn settings(&self) -> Map<String, Value> {
        // The pattern has no `..`, so that a new field must be handled here. That also puts the
        // field in the fingerprint.
        let ServerConfig {
            name: _,
            description,
            enabled,
            project,
            endpoint,
            protocol,
            share,
            trust,
            pin,
            lazy,
            prefix,
            forward_unlisted,
            tools,
            interactive,
            idempotent,
            supports_parallel_tool_calls,
            requests_progress,
            timeout,
            max_timeout,
            connect_timeout,
            queue_timeout,
            keepalive_interval,
            idle_timeout,
            unused_timeout: _,
            max_lifetime,
            max_concurrent_calls,
            max_processes,
            retry,
            breaker,
            roots,
            sampling,
            elicitation,
            extensions,
            credentials: _,
            env_file,
            inherit_env_file,
            style: _,
            scope: _,
            expanded_secrets: _,
            expanded_workspace: _,
            written,
        } = self;
        let interval = |interval: &Option<Duration>| seconds(interval.unwrap_or_default());
        let roots = roots.iter().map(|root| match &root.name {
            Some(name) => json!({"uri": root.uri, "name": name}),
            None => json!(root.uri),
        });
        let general = json!({
            "description": description,
            "enabled": self.enabled_variable().map_or(json!(enabled), Value::from),
            "project": project,
            "transport": endpoint.transport_name(),
            "protocol": name_of(PROTOCOLS, *protocol),
            "share": name_of(SHARES, *share),
            "trust": name_of(TRUSTS, *trust),
            "pin": pin,
            "lazy": lazy,
            "prefix": prefix,
            "forward_unlisted": forward_unlisted,
            "interactive": interactive.patterns(),
            "idempotent": idempotent.patterns(),
            "supports_parallel_tool_calls": supports_parallel_tool_calls,
            "request_progress": requests_progress,
            "timeout": seconds(*timeout),
            "max_timeout": seconds(*max_timeout),
            "connect_timeout": seconds(*connect_timeout),
            "queue_timeout": seconds(*queue_timeout),
            "keepalive_interval": interval(keepalive_interval),
            "idle_timeout_seconds": interval(idle_timeout),
            "max_lifetime_seconds": interval(max_lifetime),
            "max_concurrent_calls": max_concurrent_calls,
            "max_processes": max_processes,
            "roots": roots.collect::<Value>(),
            "extensions": **extensions,
            "env_file": env_file,
            "inherit_env_file": inherit_env_file,
        });
        let nested_maps = json!({
            "tools": {
                "include": tools.include.as_ref().map(|include| include.patterns()),
                "exclude": tools.exclude.patterns(),
                "resources": tools.resources,
                "prompts": tools.prompts,
            },
            "retry": {
                "first_connect_retries": retry.first_connect_retries,
                "max_retries": retry.max_retries,
                "backoff_base_s": seconds(retry.backoff_base),
                "backoff_max_s": seconds(retry.backoff_max),
                "jitter": retry.jitter,
                "park_interval": seconds(retry.park_interval),
                "park_interval_max": seconds(retry.park_interval_max),
                "cooldown": seconds(retry.cooldown),
                "cooldown_max": seconds(retry.cooldown_max),
                "probe_silence": seconds(retry.probe_silence),
                "keepalive_timeout": seconds(retry.keepalive_timeout),
                "check_timeout": seconds(retry.check_timeout),
            },
            "breaker": {"strikes": breaker.strikes, "open_for": seconds(breaker.open_for)},
            "sampling": {
                "enabled": sampling.enabled,
                "model": sampling.model,
                "allowed_models": sampling.allowed_models,
                "max_rpm": sampling.max_rpm,
                "timeout": sampling.timeout.map(seconds),
                "max_tokens_cap": sampling.max_tokens_cap,
                "max_tool_rounds": sampling.max_tool_rounds,
            },
            "elicitation": {
                "enabled": elicitation.enabled,
                "timeout": elicitation.timeout.map(seconds),
            },
        });
        let sections = keys::sections(keys::SERVER)
            .filter_map(|key| Some((key, written.get(key)?.to_json())))
            .collect();
        let mut settings = Map::new();
        for mut part in [general, nested_maps, endpoint_settings(endpoint, written), sections] {
            settings.extend(part.as_object_mut().map(std::mem::take).unwrap_or_default());
        }
        settings
    }
}

fn endpoint_settings(endpoint: &ServerEndpoint, written: &ConfigNode) -> Value {
    match endpoint {
        ServerEndpoint::Stdio(launch) => json!({
            "command": launch.command,
            "args": launch.args,
            "env": launch.env,
            "inherit_env": match &launch.inherit_env.0[..] {
                [] => json!(false),
                [all] if all == "*" => json!(true),
                globs => json!(globs),
            },
            "cwd": launch.cwd.as_ref().map(|cwd| cwd.to_string_lossy()),
        }),
        ServerEndpoint::Remote(remote) => json!({
            "url": remote.url,
            "headers": remote.headers,
            "openapi": remote.openapi,
            "env": written.get("env").filter(|env| env.is_map()).map(ConfigNode::to_json),
            "sse_fallback": remote.transport == RemoteTransport::Auto,
            "listening_stream": remote.listens,
            "skip_preflight": remote.skip_preflight,
            "ssl_verify": match &remote.verify {
                TlsVerification::Platform => json!(true),
                TlsVerification::Off => json!(false),
                TlsVerification::Bundle(path) => json!(path.to_string_lossy()),
            },
        }),
    }
}

/// Masks the values of secret keys at any depth. Variable references are left as written.
fn mask_section(value: &mut Value, is_secret: bool) {
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                if let ("url", Value::String(url)) = (&**key, &mut *value) {
                    let literal = secrets::in_url(url).into_iter().filter(|it| !it.contains("${"));
                    *url = literal.fold(url.clone(), |url, secret| url.replace(secret, MASK));
                }
                mask_section(
                    value,
                    is_secret || key == "headers" || secrets::is_secret_setting(key),
                );
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_section(item, is_secret)),
        Value::String(text) if VariableStyle::Standard.has_references(text) => {}
        Value::String(_) | Value::Number(_) if is_secret => *value = MASK.into(),
        _ => {}
    }
}

/// The first name that `names` gives to `value`.
pub(super) fn name_of<T: PartialEq>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|(_, named)| *named == value).map_or("", |(name, _)| name)
}

fn seconds(duration: Duration) -> Value {
    match duration.subsec_nanos() {
        0 => duration.as_secs().into(),
        _ => duration.as_secs_f64().into(),
    }
}
