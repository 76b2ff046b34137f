//! The `auth` section of the config.

use std::sync::Arc;

use mcpool::internal::config::{ConfigNode, StrictMapReader};
use mcpool::internal::intercept::CallerContext;
use mcpool::{Config, ConfigError, Diagnostic};
use mcpool_policy::internal::PrincipalCondition;
use url::{Host, Url};

use super::login_settings::LoginSettings;
use super::roles::Role;
use super::tokens::{Digest, digest_of};

/// The parsed `auth` section.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct AuthSettings {
    /// Whether there is an `auth` section, which closes `/mcp` to callers without a credential.
    pub is_enabled: bool,
    /// The URL at which clients reach the gateway, without a final slash.
    pub public_url: Option<String>,
    /// The allowed `Host` names, in lower case and without ports.
    pub hosts: Vec<String>,
    /// The allowed values of `Origin`, spelled as browsers send them.
    pub origins: Vec<String>,
    /// The issuers whose JWTs are taken.
    pub jwt: Vec<JwtSettings>,
    pub login: Option<Arc<LoginSettings>>,
    /// Who has each role.
    pub roles: Vec<(Role, PrincipalCondition)>,
    /// Which people may use each of these agents.
    pub agents: Vec<(String, PrincipalCondition)>,
    /// The digest of the token that only reads metrics.
    pub metrics_token: Option<Digest>,
}

/// One issuer under `auth.jwt`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct JwtSettings {
    pub issuer: String,
    /// Where the issuer's keys are. With `None`, the URL comes from the issuer's metadata.
    pub jwks_url: Option<String>,
    pub audience: Audience,
    /// The scopes that a token must have.
    pub scopes: Vec<String>,
    /// The scopes that clients are told to ask for.
    pub advertised_scopes: Vec<String>,
    /// The roles that a token without scopes must have.
    pub app_roles: Vec<String>,
    pub user_claim: String,
    /// What is put before a user's name, and before a subject in a principal's id, so that one
    /// issuer cannot name another's people.
    pub user_prefix: String,
    pub subject_prefix: String,
    pub agent_claim: String,
}

/// The `aud` claim that a JWT must have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Audience {
    OneOf(Vec<String>),
    /// The gateway's public URL, or the URL of an endpoint that the token may use.
    Gateway(String),
}

/// Validates the config's `auth` section.
pub fn check_auth(config: &Config) -> Result<(), ConfigError> {
    Ok(AuthSettings::read(config).map(drop)?)
}

/// The config's `auth.public_url`, without a last slash.
pub fn public_url(config: &Config) -> Result<Option<String>, ConfigError> {
    Ok(AuthSettings::read(config)?.public_url)
}

impl AuthSettings {
    pub fn read(config: &Config) -> Result<Self, Diagnostic> {
        let Some(node) = config.section("auth") else { return Ok(Self::default()) };
        if let Some(is_enabled) = node.flag() {
            return Ok(Self { is_enabled, ..Self::default() });
        }
        let known = [
            "public_url",
            "allowed_hosts",
            "allowed_origins",
            "jwt",
            "login",
            "roles",
            "agents",
            "metrics_token",
        ];
        let fields = StrictMapReader::new(node, "`auth`", &known)?;
        let public = fields.get("public_url").map(|node| url(node, "public_url")).transpose()?;
        let public_url = public.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
        let mut hosts = items(&fields, "allowed_hosts").map(host).collect::<Result<Vec<_>, _>>()?;
        hosts.extend(public.iter().filter_map(Url::host_str).map(str::to_owned));
        let mut origins =
            items(&fields, "allowed_origins").map(origin).collect::<Result<Vec<_>, _>>()?;
        origins.extend(public.map(|url| url.origin().ascii_serialization()));
        // Only one issuer's subjects are users' names as they stand.
        let main_issuer = fields
            .get("login")
            .or(items(&fields, "jwt").next())
            .and_then(|it| it.get("issuer")?.text());
        let jwt = items(&fields, "jwt")
            .map(|node| JwtSettings::read(node, &public_url, main_issuer))
            .collect::<Result<_, _>>()?;
        let login = fields
            .get("login")
            .map(|node| LoginSettings::read(config, node))
            .transpose()?
            .map(Arc::new);
        if let Some(roles) = fields.get("roles") {
            StrictMapReader::new(roles, "`auth.roles`", &Role::ALL.map(Role::name))?;
        }
        let roles = conditions(&fields, "roles")?.into_iter();
        let roles =
            roles.filter_map(|(name, condition)| Some((Role::named(&name)?, condition))).collect();
        let agents = conditions(&fields, "agents")?;
        let metrics_token = fields.get("metrics_token").map(token).transpose()?;
        Ok(Self {
            is_enabled: true,
            public_url,
            hosts,
            origins,
            jwt,
            login,
            roles,
            agents,
            metrics_token,
        })
    }

    /// The scopes that a client is told to ask for, or `None` if it has nowhere to sign in.
    pub fn advertised_scopes(&self) -> Option<&[String]> {
        if self.login.is_some() { Some(&[]) } else { Some(&self.jwt.first()?.advertised_scopes) }
    }

    /// The agents that a person may use: those that `auth.agents` allows them, and those in `claimed`
    /// that it does not name. The first is the one that `/mcp` serves.
    pub fn agents_of(&self, mut claimed: Vec<String>, person: &CallerContext) -> Vec<String> {
        for (agent, condition) in &self.agents {
            if !condition.holds(person) {
                claimed.retain(|name| name != agent);
            } else if !claimed.contains(agent) {
                claimed.push(agent.clone());
            }
        }
        claimed
    }
}

impl JwtSettings {
    fn read(
        node: &ConfigNode,
        public_url: &Option<String>,
        main_issuer: Option<&str>,
    ) -> Result<Self, Diagnostic> {
        let known = [
            "issuer",
            "audience",
            "jwks_url",
            "scopes",
            "advertised_scopes",
            "app_roles",
            "user_claim",
            "user_prefix",
            "agent_claim",
        ];
        let fields = StrictMapReader::new(node, "`auth.jwt`", &known)?;
        let issuer = fields.text("issuer")?.ok_or_else(|| {
            node.error("`auth.jwt` has no `issuer`").help("give the `iss` of the tokens")
        })?;
        let source = if fields.get("jwks_url").is_some() { "jwks_url" } else { "issuer" };
        if let Some(node) = fields.get(source)
            && !node.text().is_some_and(is_safe_source)
        {
            return Err(node
                .error(format!("`{source}` must be an https URL, since keys are fetched from it"))
                .help("plain http is taken on loopback alone"));
        }
        let audience = match (fields.texts("audience")?, public_url) {
            (Some(names), _) if !names.is_empty() => Audience::OneOf(names),
            (None, Some(url)) => Audience::Gateway(url.clone()),
            _ => {
                return Err(node
                    .error("`auth.jwt` has no `audience`, so tokens for other services would pass")
                    .help("give the `aud` of the tokens, or set `auth.public_url`"));
            }
        };
        let or_scopes = |key| {
            let key = if fields.get(key).is_some() { key } else { "scopes" };
            items(&fields, key).map(scope).collect::<Result<Vec<_>, _>>()
        };
        let user_claim = fields.text("user_claim")?.unwrap_or("sub".to_owned());
        let subject_prefix =
            if main_issuer == Some(&issuer) { String::new() } else { format!("{issuer}#") };
        // A subject is unique only at its issuer, whereas an address is the same person's at any.
        let by_default = if user_claim == "sub" { subject_prefix.clone() } else { String::new() };
        Ok(Self {
            issuer,
            user_prefix: fields.text("user_prefix")?.unwrap_or(by_default),
            subject_prefix,
            jwks_url: fields.text("jwks_url")?,
            audience,
            scopes: or_scopes("scopes")?,
            advertised_scopes: or_scopes("advertised_scopes")?,
            app_roles: or_scopes("app_roles")?,
            user_claim,
            agent_claim: fields.text("agent_claim")?.unwrap_or("agent".to_owned()),
        })
    }
}

/// Whether nobody on the network could change what is fetched from this URL.
pub(crate) fn is_safe_source(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| match (url.scheme(), url.host()) {
        ("https", Some(_)) | ("http", Some(Host::Domain("localhost"))) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    })
}

/// Reads a map from names to conditions on `principal`.
fn conditions(
    fields: &StrictMapReader,
    key: &str,
) -> Result<Vec<(String, PrincipalCondition)>, Diagnostic> {
    let Some(node) = fields.get(key) else { return Ok(Vec::new()) };
    if !node.is_map() {
        return Err(node
            .error(format!("`{key}` must be a map"))
            .help("give each name a condition, such as `\"'staff' in principal.groups\"`"));
    }
    node.entries()
        .map(|(name, _, condition)| {
            Ok((name.to_owned(), PrincipalCondition::read(condition, name)?))
        })
        .collect()
}

/// The items of a list. A single value counts as a list of one.
fn items<'a>(fields: &StrictMapReader<'a>, key: &str) -> impl Iterator<Item = &'a ConfigNode> {
    fields.get(key).into_iter().flat_map(|node| node.items().unwrap_or(std::slice::from_ref(node)))
}

fn url(node: &ConfigNode, key: &str) -> Result<Url, Diagnostic> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    };
    node.text().and_then(|text| Url::parse(text).ok()).filter(is_plain).ok_or_else(|| {
        node.error(format!("`{key}` must be a URL with no user, query or fragment"))
            .help("write it like https://mcp.example.com")
    })
}

fn host(node: &ConfigNode) -> Result<String, Diagnostic> {
    let host = node.text().filter(|text| !text.contains('*')).and_then(|it| Host::parse(it).ok());
    host.map(|host| host.to_string()).ok_or_else(|| {
        node.error("`allowed_hosts` takes names, with no scheme, port or wildcard")
            .help("write each like mcp.example.com")
    })
}

fn origin(node: &ConfigNode) -> Result<String, Diagnostic> {
    let url = node.text().filter(|text| !text.contains('*')).and_then(|it| Url::parse(it).ok());
    let url = url.filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
    url.map(|url| url[..url::Position::AfterPort].to_owned()).ok_or_else(|| {
        node.error("`allowed_origins` takes origins, with no path or wildcard")
            .help("write each like https://app.example.com")
    })
}

/// The digest of `metrics_token`, which is the token itself or `${NAME}` for an environment
/// variable.
fn token(node: &ConfigNode) -> Result<Digest, Diagnostic> {
    let text = node.text().unwrap_or_default();
    let token = match text.strip_prefix("${").and_then(|name| name.strip_suffix('}')) {
        Some(name) => std::env::var(name).map_err(|_| {
            node.error(format!("`metrics_token` names {name}, which is not set"))
                .help("set it in mcpool's environment")
        })?,
        None => text.to_owned(),
    };
    if token.len() < 16
        || !token.bytes().all(|byte| byte.is_ascii_graphic())
        || token.contains("${")
    {
        return Err(node
            .error("`metrics_token` must be 16 or more printable ASCII characters, without spaces")
            .help("make one with `openssl rand -hex 32`, or write `${NAME}` alone"));
    }
    Ok(digest_of(&token))
}

fn scope(node: &ConfigNode) -> Result<String, Diagnostic> {
    let fits = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    let scope = node.text().filter(|text| !text.is_empty() && text.bytes().all(fits));
    scope.map(str::to_owned).ok_or_else(|| {
        node.error("a scope is one word, without quotes").help("write `scopes: [one, another]`")
    })
}
