//! Applies a server's `sampling`, `elicitation` and `roots` settings to its questions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Method, RpcError, code};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::capabilities::configured_roots;
use super::counts::QuestionCounts;
use crate::base::deadline::timeout;
use crate::base::values::{MAX_PARSED_VALUES, has_too_many_values};
use crate::caller::{Answer, Caller, Client, Holds, Question};
use crate::config::{SamplingSettings, ServerConfig};

const MINUTE: Duration = Duration::from_secs(60);
/// How long a question may hold a process from other clients, where the settings say nothing.
const HOLDING_TIMEOUT: Duration = Duration::from_secs(300);
/// How many requests for roots one server may have open outside a call.
const MAX_ROOTS_REQUESTS: usize = 4;

/// The times of a server's sampling requests in the last minute.
#[derive(Default)]
struct SamplingRate(VecDeque<Instant>);

impl SamplingRate {
    fn admit(&mut self, per_minute: u32, now: Instant) -> bool {
        while self.0.pop_front_if(|at| *at + MINUTE <= now).is_some() {}
        let has_room = self.0.len() < per_minute as usize;
        if has_room {
            self.0.push_back(now);
        }
        has_room
    }
}

/// The error by which mcpool refuses a question.
pub(crate) fn refused(message: impl Into<String>) -> RpcError {
    RpcError::new(code::REFUSED, message)
}

/// Checks, limits and counts the questions of one instance.
pub(crate) struct QuestionLimits {
    config: Arc<ServerConfig>,
    sampling: Mutex<SamplingRate>,
    roots_permits: Arc<Semaphore>,
    counts: Mutex<QuestionCounts>,
}

impl QuestionLimits {
    pub fn new(config: Arc<ServerConfig>) -> Self {
        Self {
            config,
            sampling: Mutex::default(),
            roots_permits: Arc::new(Semaphore::new(MAX_ROOTS_REQUESTS)),
            counts: Mutex::default(),
        }
    }

    pub fn counts(&self) -> QuestionCounts {
        *self.counts.lock()
    }

    /// A permit to ask a session's client for its roots outside a call, unless too many are out.
    pub fn try_roots_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.roots_permits.clone().try_acquire_owned().ok()
    }

    /// Asks the caller a question, within the server's settings, and counts the outcome.
    pub async fn ask(&self, question: Question, caller: &dyn Caller) -> Answer {
        let method = question.method;
        let answer = self.ask_within_limits(question, caller).await;
        self.counts.lock().record(method, &answer);
        answer
    }

    async fn ask_within_limits(&self, question: Question, caller: &dyn Caller) -> Answer {
        if question.method == Method::ListRoots && !self.config.roots.is_empty() {
            return Ok(configured_roots(&self.config));
        }
        let question = self.validate(question, caller.client())?;
        let method = question.method;
        let limit = if method == Method::Sample {
            self.sampling_settings(caller.client()).timeout
        } else {
            self.config.elicitation.timeout
        };
        let limit = limit.or((question.holds == Holds::Process).then_some(HOLDING_TIMEOUT));
        match timeout(limit.unwrap_or(self.config.max_timeout), caller.ask(question)).await {
            Ok(answer) => answer,
            Err(_) if method == Method::Elicit => Ok(Bytes::from_static(br#"{"action":"cancel"}"#)),
            Err(_) => Err(refused("The client did not answer in time.")),
        }
    }

    /// Refuses a question that the settings forbid or that the client cannot take. Returns the
    /// question as the client is to see it.
    pub fn validate(&self, question: Question, client: &Client) -> Result<Question, RpcError> {
        let question = self.revalidate(question, client)?;
        let is_sampling = question.method == Method::Sample;
        let limit = is_sampling.then(|| self.sampling_settings(client).max_rpm).flatten();
        match limit.is_none_or(|limit| self.sampling.lock().admit(limit, Instant::now())) {
            true => Ok(question),
            false => Err(refused("The server passed sampling.max_rpm; try again in a minute.")),
        }
    }

    /// Whether the settings keep some questions from clients.
    pub fn withholds_any(&self) -> bool {
        let ServerConfig { sampling, elicitation, roots, .. } = &*self.config;
        !sampling.enabled
            || !elicitation.enabled
            || !roots.is_empty()
            || !sampling.allowed_models.is_empty()
            || sampling.max_rpm.is_some()
            || sampling.max_tool_rounds.is_some()
    }

    /// As [`Self::validate`], for a question that already counts against `sampling.max_rpm`.
    pub fn revalidate(&self, question: Question, client: &Client) -> Result<Question, RpcError> {
        let is_enabled = match question.method {
            Method::Elicit => self.config.elicitation.enabled,
            Method::Sample => self.config.sampling.enabled,
            _ => true,
        };
        if !is_enabled {
            return Err(refused(format!(
                "{} is switched off for this server in mcpool's config.",
                question.method.name()
            )));
        }
        if has_too_many_values(&question.params) {
            return Err(refused(format!(
                "The question has more than {MAX_PARSED_VALUES} values. Ask a smaller one."
            )));
        }
        if let Some(path) = client.missing_capability(&question) {
            let required = Object::new()
                .raw("requiredCapabilities", json::with_path(b"{}", path, Some(b"{}")));
            let message = format!("The client did not declare the capability {}.", path.join("."));
            return Err(RpcError::new(code::METHOD_NOT_FOUND, message).with_data(required));
        }
        match question.method {
            Method::Sample => {
                Ok(Question { params: self.limit_sampling(question.params, client)?, ..question })
            }
            _ => Ok(question),
        }
    }

    /// The sampling limits for this client. Default limits apply only where mcpool does the
    /// sampling: a client that pays for its own is bound only by what the operator set.
    fn sampling_settings(&self, client: &Client) -> SamplingSettings {
        let mut settings = self.config.sampling.clone();
        if client.samples_in_process {
            settings.max_rpm.get_or_insert(10);
            settings.timeout.get_or_insert(Duration::from_secs(30));
            settings.max_tokens_cap.get_or_insert(4096);
            settings.max_tool_rounds.get_or_insert(5);
        }
        settings
    }

    /// Applies the limits on tool rounds, models and tokens to a sampling request.
    fn limit_sampling(&self, mut params: Bytes, client: &Client) -> Result<Bytes, RpcError> {
        let settings = self.sampling_settings(client);
        if settings.max_tool_rounds.is_some_and(|limit| tool_rounds(&params) > limit as usize) {
            return Err(refused("The server passed sampling.max_tool_rounds."));
        }
        let hints = json::path(&params, &["modelPreferences", "hints"]).unwrap_or_default();
        let hinted: Vec<String> = json::elements(hints)
            .filter_map(|hint| json::get_text(hint, "name"))
            .map(Into::into)
            .collect();
        let is_allowed = |model: &String| {
            settings.allowed_models.is_empty() || settings.allowed_models.contains(model)
        };
        let model = settings.model.as_ref().or(hinted.first());
        if let Some(model) = model.filter(|model| !is_allowed(model)) {
            return Err(refused(format!("The model {model:?} is not in sampling.allowed_models.")));
        }
        if let Some(model) =
            model.filter(|_| settings.model.is_some() || !hinted.iter().all(is_allowed))
        {
            let hints = json::array([Object::new().text("name", model).finish()]);
            params = json::with_path(&params, &["modelPreferences", "hints"], Some(&hints)).into();
        }
        if let Some(cap) = settings.max_tokens_cap {
            let asked = json::get(&params, "maxTokens").and_then(json::number::<u64>);
            // Written back even when it is within the cap, which also drops a duplicate key.
            params = json::with(
                &params,
                "maxTokens",
                Some(asked.unwrap_or(cap).min(cap).to_string().as_bytes()),
            )
            .into();
        }
        Ok(params)
    }
}

/// How many times in a row the model has used tools at the end of a conversation.
fn tool_rounds(params: &[u8]) -> usize {
    let is_tool_use = |block: &[u8]| json::get_text(block, "type").as_deref() == Some("tool_use");
    let messages = json::elements(json::get(params, "messages").unwrap_or_default());
    messages.filter(|message| json::get_text(message, "role").as_deref() == Some("assistant")).fold(
        0,
        |rounds, message| {
            let content = json::get(message, "content").unwrap_or_default();
            if is_tool_use(content) || json::elements(content).any(is_tool_use) {
                rounds + 1
            } else {
                0
            }
        },
    )
}
