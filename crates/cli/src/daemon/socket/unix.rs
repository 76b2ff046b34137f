//! The daemon's Unix socket.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
pub use std::os::unix::net::UnixStream as ClientSocket;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::net::UnixListener;
pub use tokio::net::UnixStream as DaemonSocket;

/// The shortest `sun_path` among the platforms.
const MAX_SOCKET_PATH: usize = 100;
/// What a temporary folder and the socket's name in it add to a path.
const ADDED_BYTES: usize = "/mcpool-123456/socket".len();

/// The folder to bind in if `path` is too long for a socket, as the usual home on macOS often is.
fn shorter_folder(path: &Path, temporary: PathBuf) -> Option<PathBuf> {
    let fits =
        temporary.is_absolute() && temporary.as_os_str().len() + ADDED_BYTES <= MAX_SOCKET_PATH;
    (path.as_os_str().len() > MAX_SOCKET_PATH).then(|| if fits { temporary } else { "/tmp".into() })
}

pub fn connect(path: &Path) -> io::Result<ClientSocket> {
    let target = match fs::read_link(path) {
        Ok(target) => target,
        Err(_) if !path.exists() => return Err(ErrorKind::NotFound.into()),
        Err(_) => return ClientSocket::connect(path),
    };
    // Once a dead daemon's temporary folder is gone, another user can make one of that name.
    match fs::symlink_metadata(target.parent().unwrap_or(&target))?.uid() {
        owner if owner == rustix::process::geteuid().as_raw() => ClientSocket::connect(target),
        _ => Err(ErrorKind::NotFound.into()),
    }
}

pub struct Listener {
    socket: UnixListener,
    /// The folder that has the socket, if `path` only links to it.
    _folder: Option<TempDir>,
}

impl Listener {
    /// Listens at `path`, where there must be no file.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let private = || Permissions::from_mode(0o700);
        path.parent().into_iter().try_for_each(|it| fs::set_permissions(it, private()))?;
        let make =
            |it| tempfile::Builder::new().prefix("mcpool-").permissions(private()).tempdir_in(it);
        let folder = shorter_folder(path, std::env::temp_dir()).map(make).transpose()?;
        let bound = folder.as_ref().map_or(path.to_owned(), |it| it.path().join("socket"));
        let socket = UnixListener::bind(&bound)?;
        fs::set_permissions(&bound, Permissions::from_mode(0o600))?;
        if folder.is_some() {
            symlink(&bound, path)?;
        }
        Ok(Self { socket, _folder: folder })
    }

    /// Cancel-safe.
    pub async fn accept(&mut self) -> io::Result<DaemonSocket> {
        Ok(self.socket.accept().await?.0)
    }
}

/// The two directions of a client's connection.
pub fn split(
    socket: DaemonSocket,
) -> (tokio::net::unix::OwnedReadHalf, tokio::net::unix::OwnedWriteHalf) {
    socket.into_split()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_path_is_bound_in_a_temporary_folder_that_is_short_enough() {
        let long = format!(
            "/Users/{}/Library/Application Support/mcpool/daemons/0123456789abcdef.sock",
            "n".repeat(30)
        );
        let usual = "/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T/";
        assert_eq!(shorter_folder(Path::new("/home/a/x.sock"), usual.into()), None);
        assert_eq!(shorter_folder(Path::new(&long), usual.into()), Some(usual.into()));
        assert_eq!(shorter_folder(Path::new(&long), long.clone().into()), Some("/tmp".into()));
    }
}
