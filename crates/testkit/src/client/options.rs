//! How a client presents itself.

use serde_json::{Value, json};

use crate::Era;

/// How a client reaches the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// Streamable HTTP.
    Http,
    /// The legacy HTTP+SSE transport.
    Sse,
    /// Its own `mcpool stdio`.
    Stdio,
}

/// An era on a transport.
pub type ClientKind = (Era, Via);

/// How a client presents itself.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// Its era.
    pub era: Era,
    /// Its transport.
    pub via: Via,
    /// The revision that it asks for.
    pub version: String,
    /// The name with which it signs its answers.
    pub name: String,
    /// What it declares. By default, every kind of question.
    pub capabilities: Value,
    /// The agent that it uses, with the admin token.
    pub agent: Option<String>,
    /// Its path and its token, in place of those that `agent` implies.
    pub endpoint: Option<(String, String)>,
    /// Whether it answers legacy questions by itself.
    pub answers: bool,
}

impl ClientOptions {
    /// A client that answers every question.
    pub fn new(era: Era, via: Via) -> Self {
        Self {
            era,
            via,
            version: era.newest_version().to_owned(),
            name: "tester".to_owned(),
            capabilities: json!({
                "elicitation": {"form": {}, "url": {}},
                "sampling": {"tools": {}},
                "roots": {"listChanged": true},
            }),
            agent: None,
            endpoint: None,
            answers: true,
        }
    }

    /// The same, over HTTP.
    pub fn http(era: Era) -> Self {
        Self::new(era, Via::Http)
    }

    /// Sets the name.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Sets the capabilities.
    pub fn declaring(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Sets the agent.
    pub fn of_agent(self, agent: &str) -> Self {
        Self { agent: Some(agent.to_owned()), ..self }
    }

    /// Sets the path and the token.
    pub fn at(self, path: &str, token: &str) -> Self {
        Self { endpoint: Some((path.to_owned(), token.to_owned())), ..self }
    }

    /// Sets the revision.
    pub fn speaking(self, version: &str) -> Self {
        Self { version: version.to_owned(), ..self }
    }

    /// Leaves legacy questions to the test.
    pub fn silent(self) -> Self {
        Self { answers: false, ..self }
    }
}
