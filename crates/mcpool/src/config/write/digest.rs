//! The digests of a server's settings by which upstreams and cached catalogs are looked up.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::export::each_string;
use super::show::name_of;
use crate::config::model::endpoint::ServerEndpoint;
use crate::config::model::keys;
use crate::config::model::server::{PROTOCOLS, ServerConfig, Share};

/// The keys that only the catalog reads, so that changing them restarts nothing.
const CATALOG_ONLY: &[&str] =
    &["description", "enabled", "prefix", "tools", "forward_unlisted", "lazy", "trust", "project"];

/// The sections that determine the identity under which mcpool connects.
const CREDENTIALS: &[&str] = &["auth", "oauth", "client_cert", "client_key", "identity_header"];

impl ServerConfig {
    /// A digest of every setting of this resolved server that an upstream uses. The server restarts
    /// when its fingerprint changes.
    pub(crate) fn fingerprint(&self) -> [u8; 32] {
        let mut settings = self.settings();
        settings.retain(|key, _| !CATALOG_ONLY.contains(&key.as_str()));
        if let ServerEndpoint::Stdio(launch) = &self.endpoint {
            // As written, a relative path may mean two different folders, and a name two programs.
            settings.insert("sandbox".to_owned(), format!("{:?}", launch.sandbox).into());
            settings.insert("program".to_owned(), json!(launch.program));
            settings.insert(
                "inherit_env".to_owned(),
                json!([launch.inherit_env.0, launch.distinguishing]),
            );
        }
        hash(settings.into())
    }

    /// A digest of the settings that determine which server this resolved config reaches, and what
    /// that server lists.
    ///
    /// Cached catalogs are stored under it, so its input must not change between releases.
    pub(crate) fn identity(&self) -> [u8; 32] {
        self.identity_with(true, None)
    }

    /// The identities of this resolved server in any project: with the variables that it inherits,
    /// and without.
    pub(crate) fn portable_identities(&self) -> [[u8; 32]; 2] {
        [true, false].map(|it| self.identity_with(it, self.expanded_workspace.as_deref()))
    }

    fn identity_with(&self, has_inherited: bool, left_out: Option<&str>) -> [u8; 32] {
        let mut endpoint = match &self.endpoint {
            ServerEndpoint::Stdio(launch) => {
                let cwd = launch.cwd.as_ref().map(|cwd| cwd.to_string_lossy());
                let program = launch.program.as_ref().unwrap_or(&launch.command);
                let mut env = launch.env.clone();
                env.extend(launch.distinguishing.clone().into_iter().filter(|_| has_inherited));
                json!([program, launch.args, env, cwd])
            }
            ServerEndpoint::Remote(remote) => match &remote.openapi {
                Some(document) => json!([remote.url, remote.headers, document]),
                None => json!([remote.url, remote.headers]),
            },
        };
        if let Some(folder) = left_out {
            each_string(&mut endpoint, &mut |text| *text = text.replace(folder, "\0"));
        }
        let credentials: Value = keys::sections(keys::SERVER)
            .filter(|key| CREDENTIALS.contains(key))
            .filter_map(|key| Some((key, self.section(key)?.to_json())))
            .collect();
        hash(json!({
            "endpoint": endpoint,
            "credentials": credentials,
            "protocol": name_of(PROTOCOLS, self.protocol),
            "sampling": self.sampling.enabled,
            "elicitation": self.elicitation.enabled,
            "roots": self.roots.iter().map(|root| &root.uri).collect::<Vec<_>>(),
            // A server that one client has to itself is offered that client's roots.
            "client_roots": self.share == Share::Session,
            "extensions": *self.extensions,
        }))
    }
}

fn hash(mut value: Value) -> [u8; 32] {
    // Another crate in the build may have turned on serde_json's `preserve_order`.
    value.sort_all_objects();
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest(&SHA256, value.to_string().as_bytes()).as_ref());
    bytes
}
