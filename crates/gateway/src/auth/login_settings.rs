//! The `auth.login` section of the config.

use std::time::Duration;

use mcpool::internal::config::{ConfigNode, DeferredText, StrictMapReader};
use mcpool::{Config, Diagnostic};
use mcpool_policy::internal::PrincipalCondition;

use super::settings::is_safe_source;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "issuer", "client_id", "client_secret", "scopes", "authorization_params", "user_claim", "agent_claim",
    "when", "token_lifetime", "session_lifetime", "redirect_schemes", "allow_private_addresses",
];
/// The parameters of an authorization request that the safety of a sign-in depends on.
#[rustfmt::skip]
const OWN_PARAMS: &[&str] = &[
    "client_id", "code_challenge", "code_challenge_method", "nonce", "redirect_uri", "response_mode",
    "response_type", "scope", "state",
];

/// How people sign in at the organisation's OpenID provider.
#[derive(Clone, PartialEq)]
pub(crate) struct LoginSettings {
    pub issuer: String,
    pub client_id: DeferredText,
    pub client_secret: Option<DeferredText>,
    /// `None` asks for the usual scopes, as far as the provider lists them.
    pub scopes: Option<Vec<String>>,
    pub authorization_params: Vec<(String, String)>,
    pub user_claim: String,
    pub agent_claim: String,
    /// Who may sign in. `None` is everybody whom the provider signs in.
    pub when: Option<PrincipalCondition>,
    pub token_lifetime: Duration,
    pub session_lifetime: Duration,
    /// The schemes besides `https` that a client may be sent back to, such as `cursor`.
    pub redirect_schemes: Vec<String>,
    /// Whether a client's metadata document may be at a private address.
    pub allows_private_addresses: bool,
}

impl LoginSettings {
    pub(super) fn read(config: &Config, node: &ConfigNode) -> Result<Self, Diagnostic> {
        let fields = StrictMapReader::new(node, "`auth.login`", KEYS)?;
        let (Some(issuer), Some(client_id)) = (fields.text("issuer")?, fields.text("client_id")?)
        else {
            return Err(node
                .error("`auth.login` needs `issuer` and `client_id`")
                .help("register mcpool as a web application at your OpenID provider, which gives you both"));
        };
        if !is_safe_source(&issuer) {
            return Err(node
                .error("`issuer` must be an https URL")
                .help("plain http is taken on loopback alone"));
        }
        let params = fields.get("authorization_params");
        if let Some(params) = params.filter(|params| !params.is_map()) {
            return Err(params
                .error("`authorization_params` must be a map")
                .help("write `{prompt: consent}`"));
        }
        let param = |(name, key, value): (&str, &ConfigNode, &ConfigNode)| match value.text() {
            Some(text) if !OWN_PARAMS.contains(&name) => Ok((name.to_owned(), text.to_owned())),
            _ => Err(key
                .error(format!("`authorization_params` cannot set {name:?} so"))
                .help("give a text, for a parameter that mcpool does not set")),
        };
        Ok(Self {
            issuer,
            client_id: config.deferred(client_id),
            client_secret: fields.text("client_secret")?.map(|secret| config.deferred(secret)),
            scopes: fields.texts("scopes")?,
            authorization_params: params
                .into_iter()
                .flat_map(ConfigNode::entries)
                .map(param)
                .collect::<Result<_, _>>()?,
            user_claim: fields.text("user_claim")?.unwrap_or("sub".to_owned()),
            agent_claim: fields.text("agent_claim")?.unwrap_or("agent".to_owned()),
            when: fields
                .get("when")
                .map(|node| PrincipalCondition::read(node, "when"))
                .transpose()?,
            token_lifetime: fields.duration("token_lifetime")?.unwrap_or(Duration::from_secs(600)),
            session_lifetime: fields
                .duration("session_lifetime")?
                .unwrap_or(Duration::from_secs(30 * 86_400)),
            redirect_schemes: fields.texts("redirect_schemes")?.unwrap_or_default(),
            allows_private_addresses: fields.flag("allow_private_addresses")?.unwrap_or(false),
        })
    }

    /// The client's id and secret, or why a variable in them has no value.
    pub fn client(&self) -> Result<(String, Option<String>), String> {
        let secret = self.client_secret.as_ref().map(DeferredText::expand).transpose()?;
        Ok((self.client_id.expand()?, secret))
    }
}
