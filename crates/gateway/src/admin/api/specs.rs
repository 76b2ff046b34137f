//! Reading and changing an agent's spec, for the routes of agents and of their servers.

use http::{HeaderMap, StatusCode, header};
use mcpool::AgentSpec;
use mcpool_policy::internal::Rules;
use mcpool_store::internal::StoredAgent;
use mcpool_wire::json;
use serde_json::{Value, json};

use super::ApiState;
use super::extract::{BODY_BYTES, too_large};
use super::mask::{self, Place};
use super::problem::without_line;
use super::{Answer, Problem, Schema};

pub(super) const SERVERS: &str = "mcp_servers";

/// The schema of an agent, as under `agents` in a config file.
pub(super) struct Spec;

impl Schema for Spec {
    fn schema() -> Value {
        json!({"$ref": "#/components/schemas/agent"})
    }
}

/// An agent as it may be shown.
pub(super) struct Shown {
    pub spec: Vec<u8>,
    /// `None` for an agent of the config.
    pub stored: Option<StoredAgent>,
}

impl Shown {
    pub async fn find(state: &ApiState, id: &str) -> Answer<Self> {
        match state.pool.config().agent(id) {
            Some(spec) => Ok(Self { spec: spec.show().to_string().into(), stored: None }),
            None => Ok(state
                .store
                .agents()
                .get(id)
                .await?
                .ok_or_else(|| Problem::no_such("agent", id))?
                .into()),
        }
    }

    /// Each server's name and entry.
    pub fn servers(&self) -> impl Iterator<Item = (String, &[u8])> {
        let servers = json::members(json::get(&self.spec, SERVERS).unwrap_or_default());
        servers.filter_map(|(name, entry)| Some((json::text(name)?.into_owned(), entry)))
    }

    /// A JSON response that carries the agent's revision.
    pub fn respond(&self, status: StatusCode, body: Vec<u8>) -> axum::response::Response {
        let tag = self.stored.as_ref().map(|stored| [(header::ETAG, tag(stored))]);
        let content_type = [(header::CONTENT_TYPE, "application/json")];
        axum::response::IntoResponse::into_response((status, tag, content_type, body))
    }
}

impl From<StoredAgent> for Shown {
    fn from(stored: StoredAgent) -> Self {
        Self { spec: mask::mask(stored.spec.as_bytes(), Place::Agent), stored: Some(stored) }
    }
}

fn tag(agent: &StoredAgent) -> String {
    format!("\"{:016x}\"", agent.revision)
}

pub(super) struct Changed {
    pub shown: Shown,
    pub is_new: bool,
    warnings: Vec<String>,
}

impl Changed {
    pub fn with_warnings(&self, object: &[u8]) -> Vec<u8> {
        let warnings = json::array(self.warnings.iter().map(|warning| json::quote(warning)));
        json::with(object, "warnings", Some(&warnings))
    }
}

/// Stores the spec that `edit` makes of the stored one, and puts it in force.
pub(super) async fn change(
    state: &ApiState,
    id: &str,
    headers: &HeaderMap,
    mut edit: impl FnMut(Option<&[u8]>) -> Answer<Vec<u8>>,
) -> Answer<Changed> {
    refuse_configured(state, id)?;
    loop {
        let stored = state.store.agents().get(id).await?;
        check_conditions(headers, stored.as_ref())?;
        let old = stored.as_ref().map(|stored| stored.spec.as_bytes());
        let spec = mask::unmask(&edit(old)?, old, Place::Agent).map_err(|path| {
            Problem::invalid(format_args!(
                "`{}` holds a mask, but differs from what is stored there; send the real value",
                path.trim_start_matches('.')
            ))
        })?;
        let spec = String::from_utf8(spec).map_err(Problem::invalid)?;
        let warnings = check(state, &spec)?;
        let revision = stored.as_ref().map(|stored| stored.revision);
        // Losing to another write means that one went through, so the loop is no livelock.
        if let Some(written) = state.store.agents().put(id, &spec, revision).await? {
            state.auth.follower.catch_up().await?;
            return Ok(Changed { shown: written.into(), is_new: stored.is_none(), warnings });
        }
    }
}

pub(super) fn refuse_configured(state: &ApiState, id: &str) -> Answer<()> {
    let message = format_args!("the agent {id:?} is defined by the config file; change it there");
    match state.pool.config().agent(id) {
        Some(_) => Err(Problem::new(StatusCode::CONFLICT, message)),
        None => Ok(()),
    }
}

fn check_conditions(headers: &HeaderMap, stored: Option<&StoredAgent>) -> Answer<()> {
    let current = stored.map(tag);
    let matches = |name| {
        let tags = headers.get(name)?.to_str().unwrap_or_default().split(',').map(str::trim);
        Some(
            current
                .as_ref()
                .is_some_and(|current| { tags }.any(|tag| tag == "*" || tag == current)),
        )
    };
    if matches(header::IF_MATCH) == Some(false) || matches(header::IF_NONE_MATCH) == Some(true) {
        let message = "the agent is not as the request expects; read it again";
        return Err(Problem::new(StatusCode::PRECONDITION_FAILED, message));
    }
    Ok(())
}

/// A file's faulty server is skipped, but here the sender can be told. Gives the warnings.
fn check(state: &ApiState, text: &str) -> Answer<Vec<String>> {
    if text.len() > BODY_BYTES {
        return Err(too_large());
    }
    if json::get(text.as_bytes(), SERVERS).is_some_and(|servers| !json::is_object(servers)) {
        return Err(Problem::invalid("`mcp_servers` must be an object of servers by name"));
    }
    let spec = AgentSpec::parse(text)?;
    if let Some(fault) = spec.diagnostics().iter().find(|diagnostic| diagnostic.is_error()) {
        return Err(fault.into());
    }
    Rules::of_agent(&spec)?;
    if let Some(borrowed) = spec.show()["servers"].as_array() {
        let lent = state.pool.agent("default").map(|top| top.status()).unwrap_or_default();
        if let Some(name) = borrowed.iter().find(|name| !lent.iter().any(|it| **name == it.name)) {
            return Err(Problem::invalid(format_args!(
                "`servers` borrows {name}, but the config's top level has no such server"
            )));
        }
    }
    Ok(spec.diagnostics().iter().map(without_line).collect())
}

/// What is made through the API gets a name that needs no escaping in a URL.
pub(super) fn check_name(kind: &str, name: &str) -> Answer<()> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if (1..=128).contains(&name.len()) && name.bytes().all(fits) && !name.starts_with('.') {
        return Ok(());
    }
    Err(Problem::invalid(format_args!(
        "the name of {kind} must be 1 to 128 letters, digits, `_`, `-` or `.`, with no `.` first"
    )))
}
