//! The settings of a test client.

use serde_json::{Value, json};

use crate::Era;

/// How a client reaches the gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// Streamable HTTP.
    Http,
    /// The legacy HTTP+SSE transport.
    Sse,
    /// A child `mcpool stdio` that the client starts.
    Stdio,
}

/// A client's era and transport.
pub type ClientKind = (Era, Via);

/// How a client connects, and what it declares about itself.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// The protocol era.
    pub era: Era,
    /// The transport.
    pub via: Via,
    /// The protocol revision to ask for.
    pub version: String,
    /// The client's name, which also appears in its answers.
    pub name: String,
    /// The capabilities to declare. By default, every kind of question.
    pub capabilities: Value,
    /// The agent to use. Over HTTP, the client then sends the admin token.
    pub agent: Option<String>,
    /// The endpoint's path and a bearer token, in place of those that `agent` implies.
    pub endpoint: Option<(String, String)>,
    /// Whether the client answers legacy questions automatically.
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

    /// As [`Self::new`], over Streamable HTTP.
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

    /// Turns off automatic answers to legacy questions, so that the test can answer them.
    pub fn silent(self) -> Self {
        Self { answers: false, ..self }
    }
}
