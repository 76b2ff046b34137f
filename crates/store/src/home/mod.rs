//! Where mcpool keeps its config and state, and the credentials that it generates there.

mod key_marker;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use mcpool::internal::system::{create_private_dir, create_private_file};
use mcpool::internal::text::decode_text;

pub(crate) use self::key_marker::KeyMarker;
use crate::system::random;

const ADMIN_TOKEN: &str = "MCPOOL_ADMIN_TOKEN";
pub(crate) const SECRET_KEY: &str = "MCPOOL_SECRET_KEY";
const KEY_FILE: &str = "secret-key";
const TOKEN_FORM: &str = "a token of printable ASCII characters without spaces";
const KEY_FORM: &str = "64 hex digits, or several such keys with commas between";

/// The most bytes that are read from a credential's file: far more than fits in a header.
const MAX_CREDENTIAL_BYTES: u64 = 16 * 1024;

/// Why the home, or a credential in it, cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HomeError {
    /// Neither `MCPOOL_HOME` nor the user's home folder is known.
    #[error("cannot tell where to keep config and state; set MCPOOL_HOME to a folder")]
    Unknown,
    /// A variable does not have the form that it needs.
    #[error("{name} must be {form}; correct it, or unset it to use a generated one")]
    #[non_exhaustive]
    Variable {
        /// The variable.
        name: &'static str,
        /// What it should hold.
        form: &'static str,
    },
    /// A generated file no longer holds a credential. It is left as it is.
    #[error(
        "{} is damaged: it should hold {form}; restore it, or delete it to get a new one \
         (what depends on the old one then stops working)",
        path.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What it should hold.
        form: &'static str,
    },
    /// A file cannot be read or written.
    #[error("cannot use {}: {error}; set MCPOOL_HOME to a writable folder", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
}

/// The folders of one user's mcpool. Nothing is created until it is needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    config: PathBuf,
    state: PathBuf,
}

impl Home {
    /// `MCPOOL_HOME`, or else the platform's folders for config and state.
    pub fn locate() -> Result<Self, HomeError> {
        Self::for_platform(env::consts::OS, variable, env::home_dir()).ok_or(HomeError::Unknown)
    }

    /// A home with everything in one folder.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        let dir = std::path::absolute(&dir).unwrap_or(dir);
        Self { config: dir.clone(), state: dir }
    }

    /// The home on the system `os`, given its environment and the user's home folder.
    fn for_platform(
        os: &str,
        variable: impl Fn(&str) -> Option<OsString>,
        user: Option<PathBuf>,
    ) -> Option<Self> {
        if let Some(dir) = variable("MCPOOL_HOME") {
            return Some(Self::at(dir));
        }
        // A relative folder would let a file in the working directory pass for the user's config.
        let folder = |name: &str, usual: &str| {
            let named = variable(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
            let usual = user.as_ref().map(|user| user.join(usual)).filter(|dir| dir.is_absolute());
            Some(named.or(usual)?.join("mcpool"))
        };
        let [config, state] = match os {
            "windows" => [("APPDATA", "AppData/Roaming"), ("LOCALAPPDATA", "AppData/Local")],
            "macos" => ["XDG_CONFIG_HOME", "XDG_STATE_HOME"]
                .map(|name| (name, "Library/Application Support")),
            _ => [("XDG_CONFIG_HOME", ".config"), ("XDG_STATE_HOME", ".local/state")],
        }
        .map(|(name, usual)| folder(name, usual));
        Some(Self { config: config?, state: state? })
    }

    /// The folders that the home consists of.
    #[doc(hidden)]
    pub fn folders(&self) -> [&Path; 2] {
        [&self.config, &self.state]
    }

    /// The package caches of sandboxed servers.
    #[doc(hidden)]
    pub fn sandbox_dir(&self) -> PathBuf {
        self.state.join("sandboxes")
    }

    /// The user's own config.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.yaml")
    }

    /// The file of variables that configs may refer to, as `NAME=value` lines.
    #[doc(hidden)]
    pub fn secrets_file(&self) -> PathBuf {
        self.config.join(".env")
    }

    /// The folder of everything that mcpool writes by itself.
    #[doc(hidden)]
    pub fn state_dir(&self) -> PathBuf {
        self.state.clone()
    }

    /// The folder of the servers' logs.
    #[doc(hidden)]
    pub fn log_dir(&self) -> PathBuf {
        self.state.join("logs")
    }

    /// The catalog cache.
    pub fn cache_file(&self) -> PathBuf {
        self.state.join("cache.db")
    }

    /// The durable database, unless `MCPOOL_STORE` names another.
    pub fn store_file(&self) -> PathBuf {
        self.state.join("store.db")
    }

    /// `MCPOOL_ADMIN_TOKEN`, or else the token in the home, which is generated on first use.
    pub fn admin_token(&self) -> Result<String, HomeError> {
        self.credential(ADMIN_TOKEN, variable(ADMIN_TOKEN), "admin-token", TOKEN_FORM, parse_token)
    }

    /// `MCPOOL_SECRET_KEY`, or else the keys in the home, where one is generated on first use.
    pub(crate) fn secret_keys(&self) -> Result<Vec<[u8; 32]>, HomeError> {
        self.credential(SECRET_KEY, variable(SECRET_KEY), KEY_FILE, KEY_FORM, parse_keys)
    }

    /// The keys in the home, whatever `MCPOOL_SECRET_KEY` says. None is generated.
    pub(crate) fn stored_secret_keys(&self) -> Result<Option<Vec<[u8; 32]>>, HomeError> {
        let read = || self.credential(SECRET_KEY, None, KEY_FILE, KEY_FORM, parse_keys);
        self.state.join(KEY_FILE).exists().then(read).transpose()
    }

    /// The token that clients of the daemon's socket must present. It is generated on first use.
    #[doc(hidden)]
    pub fn daemon_token(&self) -> Result<String, HomeError> {
        self.credential("", None, "daemon-token", TOKEN_FORM, parse_token)
    }

    /// Parses the value `given` in the variable `name`, or else reads `file`, which is generated if
    /// it is missing. `form` describes a valid value, for errors.
    fn credential<T>(
        &self,
        name: &'static str,
        given: Option<OsString>,
        file: &str,
        form: &'static str,
        parse: fn(&[u8]) -> Option<T>,
    ) -> Result<T, HomeError> {
        if let Some(given) = given {
            let parsed = parse(given.as_encoded_bytes().trim_ascii());
            return parsed.ok_or(HomeError::Variable { name, form });
        }
        let path = self.state.join(file);
        let stored = match read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                generate(&self.state, &path).and_then(|()| read(&path))
            }
            other => other,
        };
        match stored {
            Ok(stored) => decode_text(&stored)
                .ok()
                .and_then(|text| parse(text.as_bytes().trim_ascii()))
                .ok_or(HomeError::Damaged { path, form }),
            Err(error) => Err(HomeError::Io { path, error }),
        }
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn parse_token(text: &[u8]) -> Option<String> {
    let fits = !text.is_empty() && text.iter().all(u8::is_ascii_graphic);
    fits.then(|| String::from_utf8_lossy(text).into_owned())
}

/// Parses one or more keys in hex, with commas between.
pub(crate) fn parse_keys(text: &[u8]) -> Option<Vec<[u8; 32]>> {
    let keys = text.split(|byte| *byte == b',');
    keys.map(|key| hex::FromHex::from_hex(key.trim_ascii()).ok()).collect()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    fs::File::open(path)?.take(MAX_CREDENTIAL_BYTES).read_to_end(&mut text)?;
    Ok(text)
}

/// Writes a new random credential to `path`. The file appears whole or not at all, and if several
/// processes race, the first one wins.
fn generate(dir: &Path, path: &Path) -> io::Result<()> {
    let secret = random::<32>()?;
    create_private_dir(dir)?;
    let mut temporary = tempfile::Builder::new().make_in(dir, create_private_file)?;
    writeln!(temporary, "{}", hex::encode(secret))?;
    temporary.as_file().sync_all()?;
    match temporary.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => {
            // Syncing the folder makes the file's name durable. Not every system can open a folder.
            let _ = fs::File::open(dir).and_then(|dir| dir.sync_all());
            Ok(())
        }
    }
}
