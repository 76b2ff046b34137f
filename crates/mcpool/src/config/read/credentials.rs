//! Reads a server's `auth`, `oauth`, `identity_header` and `client_cert`.

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderName;

use super::unknown_keys::check_keys;
use crate::config::model::credentials::{
    Auth, ClientAuth, ClientCertificate, CredentialSettings, ExchangeTarget, IdentitySource, OAuth,
    OAuthFlow, TokenPlacement,
};
use crate::config::model::endpoint::{CommandSpec, ServerEndpoint};
use crate::config::model::keys::{self, UnknownKeyPolicy};
use crate::config::model::server::{ServerConfig, Share};
use crate::config::syntax::diagnostic::Diagnostic;
use crate::config::syntax::document::ConfigNode;
use crate::config::syntax::map_reader::{MapReader, Warnings};
use crate::config::syntax::variables::is_name;

/// The value of `auth`, or of `auth.type`.
#[derive(Clone, Copy, PartialEq)]
enum AuthKind {
    None,
    OAuth,
    Command,
    Databricks,
    Secret,
    Exchange,
}

const KINDS: &[(&str, AuthKind)] = &[
    ("oauth", AuthKind::OAuth),
    ("secret", AuthKind::Secret),
    ("command", AuthKind::Command),
    ("databricks", AuthKind::Databricks),
    ("token_exchange", AuthKind::Exchange),
    ("none", AuthKind::None),
    ("false", AuthKind::None),
    // hermes writes this beside a bearer token in `headers`.
    ("header", AuthKind::None),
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

/// The parameters of an authorization request that the rest of a login depends on.
const OWN_PARAMS: [&str; 7] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "resource",
    "response_type",
    "state",
];

/// Fills in `server.credentials` from the entry as written. It runs when the entry is read, and
/// again once the variables are expanded. `env` is the environment of a credential command.
pub(super) fn read(
    server: &mut ServerConfig,
    env: BTreeMap<String, String>,
    warnings: &Warnings,
) -> Result<(), Diagnostic> {
    let entry = MapReader::new(Some(&server.written), warnings);
    let identity = identity(server, entry).unwrap_or_else(|problem| {
        warnings.add(problem.help("no identity header is sent"));
        None
    });
    let share = match (&identity, server.share, entry.get("share")) {
        (Some((_, IdentitySource::User)), _, None) => Share::User,
        (Some((_, IdentitySource::User)), Share::All | Share::Agent, Some(share))
        | (Some((_, IdentitySource::Agent)), Share::All, Some(share)) => {
            return Err(share
                .error("callers who share one connection cannot each be named in `identity_header`")
                .help("remove `share`"));
        }
        (_, share, _) => share,
    };
    let auth = auth(server, entry, env)?;
    let share = match (&auth, share, entry.get("share")) {
        (Auth::Exchange(_), _, None) => Share::User,
        (Auth::Exchange(_), Share::All | Share::Agent, Some(share)) => {
            return Err(share
                .error("people who share one connection cannot each have their token exchanged")
                .help("remove `share`"));
        }
        _ => share,
    };
    let credentials = CredentialSettings {
        auth,
        identity,
        certificate: certificate(server, entry)?,
        allow_private_addresses: entry.strict_flag("allow_private_addresses")?.unwrap_or(false),
    };
    (server.credentials, server.share) = (credentials.into(), share);
    Ok(())
}

fn auth(
    server: &ServerConfig,
    entry: MapReader<'_>,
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
    let reader = MapReader::new(Some(node).filter(|node| node.is_map()), entry.warnings);
    check_keys(node, &[keys::SERVER_AUTH], UnknownKeyPolicy::Error, entry.warnings)?;
    let kind = match node.is_map() {
        true => reader.choice("type", KINDS)?.or(reader.get("command").map(|_| AuthKind::Command)),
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
                ..CommandSpec::default()
            }),
            ttl: reader.duration("ttl")?.unwrap_or(Duration::from_secs(300)),
            timeout: reader.duration("timeout")?.unwrap_or(Duration::from_secs(30)),
            placement: placement(reader, node, is_remote)?,
        })
    };
    match kind {
        None => Err(node.error("`auth` has no `type`").help("write oauth, secret or command")),
        Some(AuthKind::None) => Ok(Auth::None),
        Some(AuthKind::Secret) => Ok(Auth::Secret(placement(reader, node, is_remote)?)),
        Some(_) if !is_remote => Err(node
            .error("a stdio server takes only `auth: {type: secret, variable: NAME}`")
            .help("give the program its credentials in `env`")),
        Some(AuthKind::OAuth) => oauth(server, entry, true),
        Some(AuthKind::Command) => command(
            [reader.texts("command")?, reader.texts("args")?]
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
        ),
        Some(AuthKind::Exchange) => exchange(server, reader),
        Some(AuthKind::Databricks) if has_header => Ok(Auth::None),
        Some(AuthKind::Databricks) => {
            let profile = reader.text("profile")?.unwrap_or("DEFAULT".to_owned());
            command(["databricks", "auth", "token", "--profile", &profile].map(Into::into).into())
        }
    }
}

fn exchange(server: &ServerConfig, reader: MapReader<'_>) -> Result<Auth, Diagnostic> {
    let audience = reader.text("audience")?;
    let own_url = match &server.endpoint {
        ServerEndpoint::Remote(remote) if audience.is_none() => remote.url.split(['?', '#']).next(),
        _ => None,
    };
    let resource = reader.text("resource")?.or(own_url.map(str::to_owned));
    let scope = reader.texts("scope")?.map(|scopes| scopes.join(" "));
    Ok(Auth::Exchange(Box::new(ExchangeTarget { audience, resource, scope })))
}

/// Reads how the token is passed: in a header to a remote server, or in a variable to a stdio
/// server.
fn placement(
    reader: MapReader<'_>,
    location: &ConfigNode,
    is_remote: bool,
) -> Result<TokenPlacement, Diagnostic> {
    if !is_remote {
        let variable = reader.text("variable")?.filter(|name| is_name(name));
        return variable.map(TokenPlacement::Variable).ok_or_else(|| {
            location
                .error("a stdio server gets its secret in a variable")
                .help("write `auth: {type: secret, variable: NAME}`")
        });
    }
    let name = reader.text("header")?.unwrap_or("authorization".to_owned());
    let name = HeaderName::try_from(name).map_err(|_| {
        location.error("`header` is not a valid header name").help("use letters, digits and `-`")
    })?;
    let scheme = (name == http::header::AUTHORIZATION).then(|| "Bearer".to_owned());
    let scheme = reader.text("scheme")?.or(scheme).filter(|scheme| !scheme.is_empty());
    Ok(TokenPlacement::Header {
        name,
        prefix: scheme.map(|scheme| scheme + " ").unwrap_or_default(),
    })
}

fn oauth(
    server: &ServerConfig,
    entry: MapReader<'_>,
    is_required: bool,
) -> Result<Auth, Diagnostic> {
    let written = entry.get("oauth").filter(|node| node.flag().is_none());
    let reader = if written.is_some() {
        entry.nested("oauth")?
    } else {
        MapReader::new(None, entry.warnings)
    };
    let text = |key| Ok::<_, Diagnostic>(reader.text(key)?.filter(|text| !text.trim().is_empty()));
    let flow = reader.choice("flow", FLOWS)?.unwrap_or(OAuthFlow::Browser);
    let port = reader.count("redirect_port", 0..=u16::MAX.into())?;
    let oauth = OAuth {
        is_required: is_required || flow == OAuthFlow::ClientCredentials,
        flow,
        client_id: text("client_id")?,
        client_secret: text("client_secret")?,
        private_key: text("private_key_file")?.map(|path| server.locate(&path)),
        certificate: text("certificate_file")?.map(|path| server.locate(&path)),
        key_id: text("key_id")?,
        method: reader.choice("token_endpoint_auth_method", METHODS)?,
        client_name: text("client_name")?.unwrap_or("mcpool".to_owned()),
        client_metadata_url: text("client_metadata_url")?.filter(|_| reader.flag("cimd", true)),
        scope: reader.texts("scope")?.map(|scopes| scopes.join(" ")),
        adds_offline_access: reader.flag("offline_access", true),
        resource: match reader.get("resource").and_then(ConfigNode::flag) {
            Some(is_sent) => (!is_sent).then(String::new),
            None => reader.text("resource")?.map(|text| text.trim().to_owned()),
        },
        metadata_url: text("metadata_url")?,
        authorization_params: reader.text_map("authorization_params")?,
        issuer: text("issuer")?,
        authorization_url: text("authorization_url")?,
        token_url: text("token_url")?,
        redirect_uri: text("redirect_uri")?,
        redirect_host: text("redirect_host")?.unwrap_or("127.0.0.1".to_owned()),
        redirect_port: port.and_then(|port| port.try_into().ok()).unwrap_or(0),
        user_agent: text("user_agent")?,
        timeout: reader.duration("timeout")?.unwrap_or(Duration::from_secs(300)),
    };
    if let Some(node) = written {
        check_keys(node, &[keys::OAUTH], UnknownKeyPolicy::Warning, entry.warnings)?;
        if let Some(name) =
            OWN_PARAMS.iter().find(|it| oauth.authorization_params.contains_key(**it))
        {
            return Err(node
                .error(format!("`authorization_params` cannot set `{name}`"))
                .help("remove it; mcpool sets it, from the other keys of `oauth`"));
        }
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
    entry: MapReader<'_>,
) -> Result<Option<(String, IdentitySource)>, Diagnostic> {
    let Some(node) = entry.get("identity_header") else { return Ok(None) };
    let reader = entry.nested("identity_header")?;
    check_keys(node, &[keys::IDENTITY_HEADER], UnknownKeyPolicy::Warning, entry.warnings)?;
    if matches!(server.endpoint, ServerEndpoint::Stdio(_)) {
        return Err(node.error("a stdio server has no headers"));
    }
    let name = reader.text("name")?.filter(|name| HeaderName::try_from(name).is_ok());
    let name = name.ok_or_else(|| node.error("`identity_header` needs a valid header `name`"))?;
    let sources =
        [("static", None), ("agent", Some(false)), ("profile", Some(false)), ("user", Some(true))];
    let identity = match reader.choice("value_from", &sources)?.flatten() {
        Some(true) => IdentitySource::User,
        Some(false) => IdentitySource::Agent,
        None => IdentitySource::Fixed(
            reader.text("value")?.ok_or_else(|| node.error("`identity_header` needs a `value`"))?,
        ),
    };
    Ok(Some((name, identity)))
}

fn certificate(
    server: &ServerConfig,
    entry: MapReader<'_>,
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
