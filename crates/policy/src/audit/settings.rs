//! The config's `audit` section.

use std::time::Duration;

use mcpool::internal::config::StrictMapReader;
use mcpool::{Config, Diagnostic};
use mcpool_store::internal::Retention;

const KEYS: &[&str] = &[
    "enabled",
    "arguments",
    "retention",
    "max_bytes",
    "buffer",
    "on_overload",
    "write_ahead",
    "sinks",
];

/// Which calls are recorded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AuditScope {
    All,
    /// The calls of a caller with a credential, of an agent with rules, or to an untrusted server.
    Intercepted,
    Nothing,
}

/// The `audit` section, with its defaults.
#[derive(Clone, Copy)]
pub(crate) struct AuditSettings {
    pub scope: AuditScope,
    /// Whether records hold the calls' arguments.
    pub arguments: bool,
    pub retention: Retention,
    /// The most bytes of records that wait for the store.
    pub buffer: usize,
    /// Whether a full buffer refuses calls, rather than losing their records.
    pub refuses_on_overload: bool,
    /// Whether a call that may write is on record before it is sent.
    pub writes_ahead: bool,
}

impl Default for AuditSettings {
    fn default() -> Self {
        Self {
            scope: AuditScope::Intercepted,
            arguments: false,
            retention: Retention { age: Duration::from_secs(30 * 86_400), bytes: 1 << 30 },
            // Some seconds of calls at full speed.
            buffer: 32 << 20,
            refuses_on_overload: false,
            writes_ahead: false,
        }
    }
}

impl AuditSettings {
    pub fn read(config: &Config) -> Result<Self, Diagnostic> {
        let (default, scope) =
            (Self::default(), |is_on| if is_on { AuditScope::All } else { AuditScope::Nothing });
        let Some(node) = config.section("audit") else { return Ok(default) };
        if let Some(is_on) = node.flag() {
            return Ok(Self { scope: scope(is_on), ..default });
        }
        let fields = StrictMapReader::new(node, "`audit`", KEYS)?;
        let (is_on, writes_ahead) =
            (fields.flag("enabled")? != Some(false), fields.flag("write_ahead")? == Some(true));
        if writes_ahead && !is_on {
            return Err(node
                .error("`audit` is off, and has `write_ahead`")
                .help("remove `enabled` or `write_ahead`"));
        }
        Ok(Self {
            scope: scope(is_on),
            writes_ahead,
            arguments: fields.flag("arguments")?.unwrap_or(false),
            retention: Retention {
                age: fields.duration("retention")?.unwrap_or(default.retention.age),
                bytes: fields
                    .bytes("max_bytes")?
                    .map_or(default.retention.bytes, |bytes| bytes as u64),
            },
            buffer: fields.bytes("buffer")?.unwrap_or(default.buffer),
            refuses_on_overload: fields
                .choice("on_overload", &[("drop", false), ("refuse", true)])?
                .unwrap_or(false),
        })
    }
}
