//! How login providers depart from OAuth and from the MCP specification. Each item says who does it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use url::Url;

/// What stands for the tenant in the issuer of Entra's endpoints for all tenants.
const TENANT_PLACEHOLDER: &str = "{tenantid}";
const ENTRA_HOSTS: [&str; 4] = [
    "login.microsoftonline.com",
    "login.microsoftonline.us",
    "login.partner.microsoftonline.cn",
    "login.windows.net",
];

/// A provider that needs other requests than the rest.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KnownProvider {
    /// Microsoft Entra. It takes the audience from the scopes, and refuses most values of
    /// `resource`. With `prompt=consent` it turns away users whose administrator has consented.
    Entra,
    /// It gives a refresh token only for `access_type=offline`, and only with a new consent.
    Google,
}

impl KnownProvider {
    /// The provider behind an endpoint, going also by the issuer and the scopes.
    pub fn of(endpoint: &str, issuer: &str, scopes: &[String]) -> Option<Self> {
        let hosts = [endpoint, issuer].map(|url| Url::parse(url).ok());
        let is_at = |host: &str| hosts.iter().flatten().any(|url| url.domain() == Some(host));
        let is_googles = |scope: &String| scope.starts_with("https://www.googleapis.com/auth/");
        if ENTRA_HOSTS.into_iter().any(is_at) || issuer.contains(TENANT_PLACEHOLDER) {
            Some(Self::Entra)
        } else {
            (is_at("accounts.google.com") || scopes.iter().any(is_googles)).then_some(Self::Google)
        }
    }
}

/// Whether `issuer` is `template` with one path segment in place of Entra's `{tenantid}`.
pub(super) fn fits_tenant_template(template: &str, issuer: &str) -> bool {
    let Some((start, end)) = template.split_once(TENANT_PLACEHOLDER) else { return false };
    let is_in_path = start.ends_with('/') && start.matches('/').count() >= 3;
    let tenant = issuer.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    is_in_path && tenant.is_some_and(|tenant| !tenant.is_empty() && !tenant.contains('/'))
}

/// An endpoint's answer as JSON. GitHub and older providers answer with a form.
pub(super) fn parse_answer(body: &[u8]) -> Value {
    let form = || url::form_urlencoded::parse(body.trim_ascii()).into_owned().collect();
    serde_json::from_slice(body).unwrap_or_else(|_| form())
}

/// The part of a token answer that has the person's token. Slack puts that under `authed_user`,
/// and a bot's at the top.
pub(super) fn user_token(answer: &Value) -> &Value {
    Some(&answer["authed_user"]).filter(|user| user["access_token"].is_string()).unwrap_or(answer)
}

/// The seconds that a token lives, if it is a JWT that says so. Salesforce sends no `expires_in`.
pub(super) fn jwt_lifetime(token: &str, now_ms: u64) -> Option<f64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Some(claims["exp"].as_f64()? - claims["iat"].as_f64().unwrap_or(now_ms as f64 / 1e3))
}

/// The `scope` of a renewal, without which Entra gives a token for another audience. That is what
/// was granted. But Entra lists `.default` beside what it stands for, and refuses the two together.
pub(super) fn renewal_scope(requested: &[String], granted: Option<&str>) -> String {
    let has_default = requested.iter().any(|scope| scope.ends_with("/.default"));
    granted.filter(|_| !has_default).map_or_else(|| requested.join(" "), Into::into)
}

/// Whether a refused renewal may have been refused for its `scope`. Salesforce takes none.
pub(super) fn may_blame_scope(code: &str, reason: &str) -> bool {
    let is_about_scope = |text: &str| text.to_lowercase().contains("scope");
    is_about_scope(code)
        || is_about_scope(reason)
        || (reason.is_empty() && code == "invalid_request")
}

/// Whether a refused renewal would be refused again. Slack and others have codes of their own for a
/// dead refresh token.
pub(super) fn is_final_refusal(code: &str, reason: &str) -> bool {
    matches!(code, "invalid_grant" | "invalid_client")
        || [code, reason].iter().any(|text| text.contains("refresh_token"))
}

/// The setting that gets round a refusal, as a clause to append to its reason.
pub(super) fn advice(code: &str, reason: &str) -> &'static str {
    let says = |words: &str| reason.to_lowercase().contains(words);
    match code {
        // Entra's codes for a `resource` that it does not take.
        _ if code == "invalid_target" || says("aadsts9010010") || says("aadsts901002") => {
            "; set `oauth.resource` to what it expects, or to false to send none"
        }
        // Atlassian lists this scope, and refuses it to some clients.
        _ if says("offline_access") => "; set `oauth.offline_access: false`",
        _ if says("aadsts700027") => "; name the client's certificate in `oauth.certificate_file`",
        _ if says("missing client_id") => {
            "; set `oauth.token_endpoint_auth_method: client_secret_post`"
        }
        _ if code == "invalid_scope" || says("scope") => "; name the scopes in `oauth.scope`",
        _ if code == "redirect_uri_mismatch" || says("redirect") => {
            "; set `oauth.redirect_uri` to the one that is registered"
        }
        _ => "",
    }
}
