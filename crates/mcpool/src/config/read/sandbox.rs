//! Reads a server's `sandbox`, and supplies its defaults.

use std::path::PathBuf;

use super::unknown_keys::optional_strict_map;
use crate::config::model::endpoint::Sandbox;
use crate::config::model::keys;
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::map_reader::{MAX_COUNT, MapReader};

impl Sandbox {
    pub(super) fn read(entry: MapReader<'_>) -> Result<Option<Self>, Diagnostic> {
        let Some(reader) = optional_strict_map(entry, "sandbox", keys::SANDBOX)?.flatten() else {
            return Ok(None);
        };
        let paths = |key| {
            let texts = reader.texts(key)?.unwrap_or_default();
            Ok::<_, Diagnostic>(texts.into_iter().map(PathBuf::from).collect())
        };
        Ok(Some(Self {
            read: paths("read")?,
            write: paths("write")?,
            network: reader.strict_flag("network")?.unwrap_or(true),
            unix_sockets: reader.strict_flag("unix_sockets")?.unwrap_or(false),
            // Node's largest default heap is 4 GiB.
            max_memory: reader.bytes("max_memory")?.map_or(8 << 30, |bytes| bytes as u64),
            max_open_files: reader.count("max_open_files", 16..=MAX_COUNT)?.unwrap_or(4096).into(),
            max_file_size: reader.bytes("max_file_size")?.map(|bytes| bytes as u64),
            max_cpu_seconds: reader.duration("max_cpu_time")?.map(|time| time.as_secs().max(1)),
        }))
    }
}
