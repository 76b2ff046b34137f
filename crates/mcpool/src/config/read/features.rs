//! Refuses the settings that this build has no code for.

use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;

/// Fails unless `is_built`, with an error that names the Cargo feature behind `setting`.
pub(super) fn require_feature(
    is_built: bool,
    feature: &str,
    setting: &str,
    node: &ConfigNode,
) -> Result<(), Diagnostic> {
    if is_built {
        return Ok(());
    }
    let problem = node
        .error(format!("{setting} needs the Cargo feature `{feature}`, which this build lacks"));
    Err(problem.help(format!("install a package of mcpool, or build with `--features {feature}`")))
}
