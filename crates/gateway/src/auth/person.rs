//! What a valid token says about a person, whoever issued it.

use std::sync::Arc;

use bytes::Bytes;
use mcpool::internal::intercept::{CallerContext, Identity};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::AuthError;

/// The part of the gateway that a token is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resource {
    /// The admin API, as far as the person's roles go, and their agents.
    Api,
    /// Every agent that the person may use.
    AllAgents,
    /// The agent that `/mcp` serves to the person.
    OwnAgent,
    Agent(String),
}

impl Resource {
    /// What `url` names, on a gateway at `base`. A client asks for the URL that its user typed.
    pub fn at(base: &str, url: &str) -> Option<Self> {
        let path = url
            .get(..base.len())
            .filter(|it| it.eq_ignore_ascii_case(base))
            .and(url.get(base.len()..))?;
        match Vec::from_iter(path.strip_suffix('/').unwrap_or(path).split('/'))[..] {
            [""] => Some(Self::AllAgents),
            ["", "v1"] => Some(Self::Api),
            ["", "mcp" | "sse"] => Some(Self::OwnAgent),
            ["", "v1", "agents", name] | ["", "v1", "agents", name, "mcp" | "sse"] => {
                Some(Self::Agent(percent_decode_str(name).decode_utf8().ok()?.into_owned()))
            }
            _ => None,
        }
    }

    /// Those of `agents`, a person's, that a token for this resource opens.
    pub fn narrow(&self, mut agents: Vec<String>) -> Vec<String> {
        match self {
            Self::Api | Self::AllAgents => {}
            Self::OwnAgent => agents.truncate(1),
            Self::Agent(name) => agents.retain(|agent| agent == name),
        }
        agents
    }
}

/// The holder of a JWT, or of a token from a sign-in.
pub(crate) struct Person {
    /// The id of their principal.
    pub principal: String,
    pub user: String,
    /// All their claims, as JSON.
    pub claims: Bytes,
    /// The agents that their claims name.
    pub claimed_agents: Vec<String>,
    /// What the token is for: at least one.
    pub resources: Vec<Resource>,
    /// When the token expires, in milliseconds since 1970.
    pub expires_at: i64,
    /// The id of the sign-in that the token is from.
    pub sign_in: Option<String>,
}

impl Person {
    /// The person as a condition on `principal` sees them.
    pub fn context(&self) -> CallerContext {
        let identity = Identity {
            principal: self.principal.clone(),
            claims: Some(self.claims.clone()),
            ..Identity::default()
        };
        CallerContext {
            identity: Some(Arc::new(identity)),
            user: Some(self.user.as_str().into()),
            session: None,
        }
    }
}

/// The agents that a claim names: one, several, or with no claim `default_agent`.
pub(super) fn claimed_agents(claim: &Value, default_agent: &str) -> Result<Vec<String>, AuthError> {
    let names = match claim {
        Value::Null => return Ok(vec![default_agent.to_owned()]),
        Value::Array(names) => &names[..],
        name => std::slice::from_ref(name),
    };
    let name = |name: &Value| name.as_str().filter(|name| !name.is_empty()).map(str::to_owned);
    names
        .iter()
        .map(name)
        .collect::<Option<_>>()
        .ok_or(AuthError::Invalid("its agent claim is not a name"))
}
