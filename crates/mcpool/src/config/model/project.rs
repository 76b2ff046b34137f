//! Whether a directory belongs to the project that a server is kept for.

use std::path::{Path, PathBuf};

use super::server::ServerConfig;

impl ServerConfig {
    /// Whether a client in `directory` gets this server: always, unless the server has a `project`.
    pub(crate) fn serves_directory(&self, directory: &Path) -> bool {
        let Some(project) = &self.project else { return true };
        let Ok(project) = self.locate(project).canonicalize() else { return false };
        let directory = directory.canonicalize().unwrap_or_else(|_| directory.to_owned());
        directory.starts_with(&project)
            || repository_of_worktree(&directory)
                .is_some_and(|git| git.starts_with(project.join(".git")))
    }
}

/// The git directory of the linked worktree that holds `directory`. It lies in the `.git` of the
/// main checkout.
fn repository_of_worktree(directory: &Path) -> Option<PathBuf> {
    let top = directory.ancestors().find(|folder| folder.join(".git").exists())?;
    let link = std::fs::read_to_string(top.join(".git")).ok()?;
    let repository = top.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    // Any folder can have such a file, but only the checkout can name the folder in return.
    let back = std::fs::read_to_string(repository.join("gitdir")).ok()?;
    (repository.join(back.trim()).canonicalize().ok()? == top.join(".git")).then_some(repository)
}
