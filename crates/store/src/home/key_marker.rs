//! The file that records, outside the store, that an API key was made.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mcpool::internal::system::{create_private_dir, open_private};

use super::Home;

const FILE: &str = "keys-required";
const TEXT: &str = "An API key was made for this home. While this file exists, the gateway serves no\n\
                    caller without a credential, even if its store has lost every key.\n";

/// A file in the home whose existence keeps the gateway closed. It is apart from the store, because
/// a store that was emptied, deleted or replaced looks like one in which no key was ever made.
#[derive(Clone)]
pub(crate) struct KeyMarker(PathBuf);

impl KeyMarker {
    pub fn of(home: &Home) -> Self {
        Self(home.state.join(FILE))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether the file exists. A file that cannot be examined counts as existing.
    pub fn exists(&self) -> bool {
        !fs::symlink_metadata(&self.0).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    /// Creates the file, unless it exists. A failure is only logged, since a node on Postgres may
    /// have no folder that it can write to.
    pub async fn create(&self) {
        if self.exists() {
            return;
        }
        let marker = self.clone();
        let written = tokio::task::spawn_blocking(move || marker.write()).await;
        if let Err(error) = written.map_err(io::Error::other).and_then(|outcome| outcome) {
            tracing::warn!(
                "cannot write {}: {error}; set `auth: true` in the config, so that the gateway \
                 stays closed even if the store loses its keys",
                self.0.display()
            );
        }
    }

    fn write(&self) -> io::Result<()> {
        let folder = self.0.parent().ok_or(io::ErrorKind::NotFound)?;
        create_private_dir(folder)?;
        let mut file = open_private(&self.0, std::fs::File::options().write(true))?;
        file.write_all(TEXT.as_bytes())?;
        file.sync_all()?;
        // Syncing the folder makes the file's name durable. Not every system can open a folder.
        let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
