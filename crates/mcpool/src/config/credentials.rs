//! How mcpool proves to a server who is calling.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderName;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::check::{Unknown, check_keys};
use super::document::ConfigNode;
use super::server::{CommandSpec, ServerConfig, ServerEndpoint, Share};
use super::table::{Table, Warnings};
use super::{Diagnostic, keys, variables};

/// Escaped in a name, like all that is not ASCII, so that no two names give one header.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Credentials {
    pub auth: Auth,
    pub identity: Option<(String, Identity)>,
    pub certificate: Option<ClientCertificate>,
    pub allow_private_addresses: bool,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Auth {
    #[default]
    None,
    #[expect(clippy::enum_variant_names, reason = "it is the protocol's name")]
    OAuth(Box<OAuth>),
    /// A program prints a token or headers.
    Command {
        launch: Box<CommandSpec>,
        ttl: Duration,
        timeout: Duration,
        placement: TokenPlacement,
    },
    /// A person gives a secret, which is stored.
    Secret(TokenPlacement),
}

/// Where a token goes.
#[derive(Clone, PartialEq)]
pub(crate) enum TokenPlacement {
    Header { name: HeaderName, prefix: String },
    Variable(String),
}

#[derive(Clone, PartialEq)]
pub(crate) struct OAuth {
    /// False if the entry does not say `auth: oauth`, so that it is only used after a login.
    pub is_required: bool,
    pub flow: OAuthFlow,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub private_key: Option<PathBuf>,
    pub method: Option<ClientAuth>,
    pub client_name: String,
    pub client_metadata_url: Option<String>,
    pub scope: Option<String>,
    pub resource: Option<String>,
    pub issuer: Option<String>,
    pub authorization_url: Option<String>,
    pub token_url: Option<String>,
    pub redirect_uri: Option<String>,
    pub redirect_host: String,
    pub redirect_port: u16,
    pub user_agent: Option<String>,
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OAuthFlow {
    Browser,
    Device,
    ClientCredentials,
}

/// How a client proves itself at the token endpoint.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClientAuth {
    None,
    ClientSecretBasic,
    ClientSecretPost,
    PrivateKeyJwt,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Identity {
    Fixed(String),
    Agent,
    User,
}

#[derive(Clone, PartialEq)]
pub(crate) struct ClientCertificate {
    pub chain: PathBuf,
    pub key: PathBuf,
    pub passphrase: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    None,
    OAuth,
    Command,
    Databricks,
    Secret,
}

const KINDS: &[(&str, Kind)] = &[
    ("oauth", Kind::OAuth),
    ("secret", Kind::Secret),
    ("command", Kind::Command),
    ("databricks", Kind::Databricks),
    ("none", Kind::None),
    ("false", Kind::None),
    // hermes writes this beside a bearer token in `headers`.
    ("header", Kind::None),
];
const FLOWS: &[(&str, OAuthFlow)] = &[
    ("browser", OAuthFlow::Browser),
    ("device", OAuthFlow::Device),
    ("client_credentials", OAuthFlow::ClientCredentials),
];
const METHODS: &[(&str, ClientAuth)] = &[
    ("none", ClientAuth::None),
    ("client_secret_basic", ClientAuth::ClientSecretBasic),
    ("client_secret_post", ClientAuth::ClientSecretPost),
    ("private_key_jwt", ClientAuth::PrivateKeyJwt),
];

impl TokenPlacement {
    pub fn bearer() -> Self {
        Self::Header { name: http::header::AUTHORIZATION, prefix: "Bearer ".to_owned() }
    }
}

impl ServerConfig {
    /// The resolved server with its identity header, unless `headers` has one of that name.
    pub(crate) fn identifying(mut self, agent: &str, user: Option<&str>) -> Self {
        if let (Some((name, identity)), ServerEndpoint::Remote(remote)) =
            (&self.credentials.identity, &mut self.endpoint)
            && !remote.headers.keys().any(|known| known.eq_ignore_ascii_case(name))
        {
            let encode = |text| utf8_percent_encode(text, ESCAPED).to_string();
            let value = match identity {
                Identity::Fixed(value) => Some(value.clone()),
                Identity::Agent => Some(encode(agent)),
                Identity::User => user.map(encode),
            };
            remote.headers.extend(value.map(|value| (name.clone(), value)));
        }
        self
    }
}

/// Fills in `server.credentials` from what was written. `env` is for a command.
pub(super) fn read(
    server: &mut ServerConfig,
    env: BTreeMap<String, String>,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    let entry = Table::new(Some(&server.written), warnings);
    let identity = identity(server, entry).unwrap_or_else(|fault| {
        warnings.add(fault.help("no identity header is sent"));
        None
    });
    let share = match (&identity, server.share, entry.get("share")) {
        (Some((_, Identity::User)), _, None) => Share::User,
        (Some((_, Identity::User)), Share::All | Share::Agent, Some(share))
        | (Some((_, Identity::Agent)), Share::All, Some(share)) => {
            return Err(share
                .error("callers who share one connection cannot each be named in `identity_header`")
                .help("remove `share`"));
        }
        (_, share, _) => share,
    };
    let credentials = Credentials {
        auth: auth(server, entry, env)?,
        identity,
        certificate: certificate(server, entry)?,
        allow_private_addresses: entry.strict_flag("allow_private_addresses")?.unwrap_or(false),
    };
    (server.credentials, server.share) = (credentials.into(), share);
    Ok(())
}

fn auth(
    server: &ServerConfig,
    entry: Table<'_>,
    env: BTreeMap<String, String>,
) -> Result<Auth, Diagnostic> {
    let (is_remote, has_header) = match &server.endpoint {
        ServerEndpoint::Remote(remote) => {
            (true, remote.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")))
        }
        ServerEndpoint::Stdio(_) => (false, false),
    };
    let Some(node) = entry.get("auth") else {
        return if is_remote && !has_header { oauth(server, entry, false) } else { Ok(Auth::None) };
    };
    let table = Table::new(Some(node).filter(|node| node.is_map()), entry.warnings);
    check_keys(node, &[keys::SERVER_AUTH], Unknown::Error, entry.warnings)?;
    let kind = match node.is_map() {
        true => table.choice("type", KINDS)?.or(table.get("command").map(|_| Kind::Command)),
        false => entry.choice("auth", KINDS)?,
    };
    let command = |mut words: Vec<String>| {
        if !server.scope.reads_host {
            return Err(node
                .error("a command that prints credentials is only run from a config file")
                .help("give the token in `headers`, or use `auth: secret`"));
        }
        if words.is_empty() {
            return Err(node
                .error("`auth` has no `command`")
                .help("write `auth: {command: [program, argument]}`"));
        }
        let command = words.remove(0);
        Ok(Auth::Command {
            launch: Box::new(CommandSpec {
                command,
                args: words,
                env,
                cwd: server.scope.base.clone(),
                sandbox: None,
                inherited: None,
            }),
            ttl: table.duration("ttl")?.unwrap_or(Duration::from_secs(300)),
            timeout: table.duration("timeout")?.unwrap_or(Duration::from_secs(30)),
            placement: placement(table, node, is_remote)?,
        })
    };
    match kind {
        None => Err(node.error("`auth` has no `type`").help("write oauth, secret or command")),
        Some(Kind::None) => Ok(Auth::None),
        Some(Kind::Secret) => Ok(Auth::Secret(placement(table, node, is_remote)?)),
        Some(_) if !is_remote => Err(node
            .error("a stdio server takes only `auth: {type: secret, variable: NAME}`")
            .help("give the program its credentials in `env`")),
        Some(Kind::OAuth) => oauth(server, entry, true),
        Some(Kind::Command) => command(
            [table.texts("command")?, table.texts("args")?]
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
        ),
        Some(Kind::Databricks) if has_header => Ok(Auth::None),
        Some(Kind::Databricks) => {
            let profile = table.text("profile")?.unwrap_or("DEFAULT".to_owned());
            command(["databricks", "auth", "token", "--profile", &profile].map(Into::into).into())
        }
    }
}

fn placement(
    table: Table<'_>,
    place: &ConfigNode,
    is_remote: bool,
) -> Result<TokenPlacement, Diagnostic> {
    if !is_remote {
        let variable = table.text("variable")?.filter(|name| variables::is_name(name));
        return variable.map(TokenPlacement::Variable).ok_or_else(|| {
            place
                .error("a stdio server gets its secret in a variable")
                .help("write `auth: {type: secret, variable: NAME}`")
        });
    }
    let name = table.text("header")?.unwrap_or("authorization".to_owned());
    let name = HeaderName::try_from(name).map_err(|_| {
        place.error("`header` is not a valid header name").help("use letters, digits and `-`")
    })?;
    let scheme = (name == http::header::AUTHORIZATION).then(|| "Bearer".to_owned());
    let scheme = table.text("scheme")?.or(scheme).filter(|scheme| !scheme.is_empty());
    Ok(TokenPlacement::Header {
        name,
        prefix: scheme.map(|scheme| scheme + " ").unwrap_or_default(),
    })
}

fn oauth(server: &ServerConfig, entry: Table<'_>, is_required: bool) -> Result<Auth, Diagnostic> {
    let written = entry.get("oauth").filter(|node| node.flag().is_none());
    let table =
        if written.is_some() { entry.table("oauth")? } else { Table::new(None, entry.warnings) };
    let text = |key| Ok::<_, Diagnostic>(table.text(key)?.filter(|text| !text.trim().is_empty()));
    let flow = table.choice("flow", FLOWS)?.unwrap_or(OAuthFlow::Browser);
    let port = table.count("redirect_port", 0..=u16::MAX.into())?;
    let oauth = OAuth {
        is_required: is_required || flow == OAuthFlow::ClientCredentials,
        flow,
        client_id: text("client_id")?,
        client_secret: text("client_secret")?,
        private_key: text("private_key_file")?.map(|path| server.locate(&path)),
        method: table.choice("token_endpoint_auth_method", METHODS)?,
        client_name: text("client_name")?.unwrap_or("mcpool".to_owned()),
        client_metadata_url: text("client_metadata_url")?.filter(|_| table.flag("cimd", true)),
        scope: table.texts("scope")?.map(|scopes| scopes.join(" ")),
        resource: text("resource")?,
        issuer: text("issuer")?,
        authorization_url: text("authorization_url")?,
        token_url: text("token_url")?,
        redirect_uri: text("redirect_uri")?,
        redirect_host: text("redirect_host")?.unwrap_or("127.0.0.1".to_owned()),
        redirect_port: port.and_then(|port| port.try_into().ok()).unwrap_or(0),
        user_agent: text("user_agent")?,
        timeout: table.duration("timeout")?.unwrap_or(Duration::from_secs(300)),
    };
    if let Some(node) = written {
        check_keys(node, &[keys::OAUTH], Unknown::Warning, entry.warnings)?;
        let is_confidential = oauth.client_secret.is_some() || oauth.private_key.is_some();
        if oauth.client_id.is_none() && (is_confidential || flow == OAuthFlow::ClientCredentials) {
            return Err(node
                .error("`oauth` has no `client_id`")
                .help("add the id under which the client is registered"));
        }
    }
    Ok(Auth::OAuth(Box::new(oauth)))
}

fn identity(
    server: &ServerConfig,
    entry: Table<'_>,
) -> Result<Option<(String, Identity)>, Diagnostic> {
    let Some(node) = entry.get("identity_header") else { return Ok(None) };
    let table = entry.table("identity_header")?;
    check_keys(node, &[keys::IDENTITY_HEADER], Unknown::Warning, entry.warnings)?;
    if matches!(server.endpoint, ServerEndpoint::Stdio(_)) {
        return Err(node.error("a stdio server has no headers"));
    }
    let name = table.text("name")?.filter(|name| HeaderName::try_from(name).is_ok());
    let name = name.ok_or_else(|| node.error("`identity_header` needs a valid header `name`"))?;
    let sources =
        [("static", None), ("agent", Some(false)), ("profile", Some(false)), ("user", Some(true))];
    let identity = match table.choice("value_from", &sources)?.flatten() {
        Some(true) => Identity::User,
        Some(false) => Identity::Agent,
        None => Identity::Fixed(
            table.text("value")?.ok_or_else(|| node.error("`identity_header` needs a `value`"))?,
        ),
    };
    Ok(Some((name, identity)))
}

fn certificate(
    server: &ServerConfig,
    entry: Table<'_>,
) -> Result<Option<ClientCertificate>, Diagnostic> {
    let key = entry.text("client_key")?;
    let Some(node) = entry.get("client_cert") else {
        return entry.get("client_key").map_or(Ok(None), |node| {
            Err(node.error("`client_key` needs a `client_cert`").help("add the certificate's path"))
        });
    };
    let parts = entry.texts("client_cert")?.unwrap_or_default();
    let (chain, key, passphrase) = match (&parts[..], &key) {
        ([chain], key) if node.items().is_none() => (chain, key.as_ref().unwrap_or(chain), None),
        ([chain, key], None) => (chain, key, None),
        ([chain, key, passphrase], None) => (chain, key, Some(passphrase.clone())),
        _ => {
            return Err(node.error("`client_cert` is not in a known form").help(
                "write one path, with or without `client_key`, or else [certificate, key] or [certificate, key, passphrase]",
            ));
        }
    };
    Ok(Some(ClientCertificate { chain: server.locate(chain), key: server.locate(key), passphrase }))
}
