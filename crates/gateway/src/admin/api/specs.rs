//! Reading and changing an agent's spec, for the routes of agents and of their servers.

use http::{HeaderMap, StatusCode, header};
use mcpool::AgentSpec;
use mcpool_policy::internal::Rules;
use mcpool_store::internal::StoredAgent;
use mcpool_wire::json;

use super::ApiState;
use super::error::{ApiError, ApiResult, without_line};
use super::extract::{MAX_BODY_BYTES, too_large};
use super::mask::{self, SpecPart};

/// The key under which a spec lists its servers.
pub(super) const SERVERS: &str = "mcp_servers";

/// An agent's spec as it may be shown, with its secrets masked.
pub(super) struct MaskedAgent {
    pub spec: Vec<u8>,
    /// `None` for an agent of the config.
    pub stored: Option<StoredAgent>,
}

impl MaskedAgent {
    pub async fn find(state: &ApiState, id: &str) -> ApiResult<Self> {
        match state.pool.config().agent(id) {
            Some(spec) => Ok(Self { spec: spec.show().to_string().into(), stored: None }),
            None => Ok(state
                .store
                .agents()
                .get(id)
                .await?
                .ok_or_else(|| ApiError::no_such("agent", id))?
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
        let etag = self.stored.as_ref().map(|stored| [(header::ETAG, etag(stored))]);
        let content_type = [(header::CONTENT_TYPE, "application/json")];
        axum::response::IntoResponse::into_response((status, etag, content_type, body))
    }
}

impl From<StoredAgent> for MaskedAgent {
    fn from(stored: StoredAgent) -> Self {
        Self { spec: mask::mask(stored.spec.as_bytes(), SpecPart::Agent), stored: Some(stored) }
    }
}

fn etag(agent: &StoredAgent) -> String {
    format!("\"{:016x}\"", agent.revision)
}

/// The result of [`update`].
pub(super) struct UpdatedAgent {
    pub masked: MaskedAgent,
    pub is_new: bool,
    warnings: Vec<String>,
}

impl UpdatedAgent {
    pub fn with_warnings(&self, object: &[u8]) -> Vec<u8> {
        let warnings = json::array(self.warnings.iter().map(|warning| json::quote(warning)));
        json::with(object, "warnings", Some(&warnings))
    }
}

/// Applies `edit` to an agent's stored spec, validates and stores the result, and puts it into
/// effect. If another write comes between, it starts again.
pub(super) async fn update(
    state: &ApiState,
    id: &str,
    headers: &HeaderMap,
    mut edit: impl FnMut(Option<&[u8]>) -> ApiResult<Vec<u8>>,
) -> ApiResult<UpdatedAgent> {
    require_editable(state, id)?;
    loop {
        let stored = state.store.agents().get(id).await?;
        check_preconditions(headers, stored.as_ref())?;
        let old = stored.as_ref().map(|stored| stored.spec.as_bytes());
        let spec = mask::unmask(&edit(old)?, old, SpecPart::Agent)
            .map_err(|path| ApiError::invalid(mask::stray_mask(&path)))?;
        let spec = String::from_utf8(spec).map_err(ApiError::invalid)?;
        let warnings = validate_spec(state, &spec)?;
        let revision = stored.as_ref().map(|stored| stored.revision);
        // This write only fails when another has succeeded, so the loop is no livelock.
        if let Some(written) = state.store.agents().put(id, &spec, revision).await? {
            state.auth.follower.catch_up().await?;
            return Ok(UpdatedAgent { masked: written.into(), is_new: stored.is_none(), warnings });
        }
    }
}

/// Refuses an agent that the config file defines.
pub(super) fn require_editable(state: &ApiState, id: &str) -> ApiResult<()> {
    let message = format_args!("the agent {id:?} is defined by the config file; change it there");
    match state.pool.config().agent(id) {
        Some(_) => Err(ApiError::new(StatusCode::CONFLICT, message)),
        None => Ok(()),
    }
}

/// Evaluates `If-Match` and `If-None-Match`.
fn check_preconditions(headers: &HeaderMap, stored: Option<&StoredAgent>) -> ApiResult<()> {
    let current = stored.map(etag);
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
        return Err(ApiError::new(StatusCode::PRECONDITION_FAILED, message));
    }
    Ok(())
}

/// Validates a spec, and gives its warnings. A faulty server is an error here, whereas in a config
/// file it is only skipped.
fn validate_spec(state: &ApiState, text: &str) -> ApiResult<Vec<String>> {
    if text.len() > MAX_BODY_BYTES {
        return Err(too_large());
    }
    if json::get(text.as_bytes(), SERVERS).is_some_and(|servers| !json::is_object(servers)) {
        return Err(ApiError::invalid("`mcp_servers` must be an object of servers by name"));
    }
    let spec = AgentSpec::parse(text)?;
    if let Some(fault) = spec.diagnostics().iter().find(|diagnostic| diagnostic.is_error()) {
        return Err(fault.into());
    }
    Rules::of_agent(&spec)?;
    if let Some(borrowed) = spec.show()["servers"].as_array() {
        let top_level = state.pool.agent("default").map(|top| top.status()).unwrap_or_default();
        if let Some(name) =
            borrowed.iter().find(|name| !top_level.iter().any(|it| **name == it.name))
        {
            return Err(ApiError::invalid(format_args!(
                "`servers` borrows {name}, but the config's top level has no such server"
            )));
        }
    }
    Ok(spec.diagnostics().iter().map(without_line).collect())
}

/// Checks that the name of a new agent or server needs no escaping in a URL.
pub(super) fn validate_name(kind: &str, name: &str) -> ApiResult<()> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    if (1..=128).contains(&name.len()) && name.bytes().all(fits) && !name.starts_with('.') {
        return Ok(());
    }
    Err(ApiError::invalid(format_args!(
        "the name of {kind} must be 1 to 128 letters, digits, `_`, `-` or `.`, with no `.` first"
    )))
}
