//! What a server may ask of a caller, and the rounds in which a modern server asks it.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Message, Method, RpcError, code};
use tokio::time::{Instant, timeout};

use super::Core;
use super::call::Call;
use crate::base::error::{Failure, FailureKind};
use crate::caller::{Answer, Caller, Client, Question};
use crate::config::SamplingSettings;

/// The extension by which a modern client takes tasks.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
const MINUTE: Duration = Duration::from_secs(60);
const MAX_QUESTIONS: usize = 64;

/// When a server asked for samples in the last minute.
#[derive(Default)]
pub(super) struct SamplingUse(VecDeque<Instant>);

impl SamplingUse {
    fn admit(&mut self, per_minute: u32, now: Instant) -> bool {
        while self.0.pop_front_if(|at| *at + MINUTE <= now).is_some() {}
        let has_room = self.0.len() < per_minute as usize;
        if has_room {
            self.0.push_back(now);
        }
        has_room
    }
}

/// What the retry of a modern request adds.
pub(super) struct Continuation {
    pub state: Option<Bytes>,
    pub responses: Option<Vec<u8>>,
}

pub(super) enum Round {
    /// The caller answers by sending the request again itself.
    Return(Message),
    Continue(Continuation),
}

fn refused(message: impl Into<String>) -> RpcError {
    RpcError::new(code::REFUSED, message)
}

impl Core {
    /// The capabilities that a modern server is told this client has.
    pub(super) fn offered_capabilities<'a>(&self, client: &'a Client) -> Cow<'a, [u8]> {
        let mut offered = Cow::Borrowed(&client.capabilities[..]);
        let withheld: [(bool, &[&str]); 4] = [
            (!self.config.sampling.enabled, &["sampling"]),
            (!self.config.elicitation.enabled, &["elicitation"]),
            // The two eras' tasks are different designs.
            (client.era == Era::Legacy, &["tasks"]),
            (client.era == Era::Legacy, &["extensions", TASKS_EXTENSION]),
        ];
        for (_, path) in
            withheld.into_iter().filter(|(is_withheld, path)| *is_withheld && client.declares(path))
        {
            offered = json::with_path(&offered, path, None).into();
        }
        if !self.config.roots.is_empty() && !client.declares(&["roots"]) {
            offered = json::with(&offered, "roots", Some(b"{}")).into();
        }
        offered
    }

    /// Puts a question to the caller, within the server's settings.
    pub(super) async fn ask(&self, question: Question, caller: &dyn Caller) -> Answer {
        let method = question.method;
        let answer = self.put_question(question, caller).await;
        self.counts.lock().record(method, &answer);
        answer
    }

    async fn put_question(&self, question: Question, caller: &dyn Caller) -> Answer {
        if question.method == Method::ListRoots && !self.config.roots.is_empty() {
            return Ok(self.configured_roots());
        }
        let question = self.vet(question, caller.client())?;
        let method = question.method;
        let limit = if method == Method::Sample {
            self.sampling_settings(caller.client()).timeout
        } else {
            self.config.elicitation.timeout
        };
        match timeout(limit.unwrap_or(self.config.max_timeout), caller.ask(question)).await {
            Ok(answer) => answer,
            Err(_) if method == Method::Elicit => Ok(Bytes::from_static(br#"{"action":"cancel"}"#)),
            Err(_) => Err(refused("The client did not answer in time.")),
        }
    }

    fn vet(&self, question: Question, client: &Client) -> Result<Question, RpcError> {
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
        if let Some(path) = client.lacks(&question) {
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

    /// A client that pays for its own sampling is bound only by what the operator set.
    fn sampling_settings(&self, client: &Client) -> SamplingSettings {
        let mut settings = self.config.sampling.clone();
        if client.samples_here {
            settings.max_rpm.get_or_insert(10);
            settings.timeout.get_or_insert(Duration::from_secs(30));
            settings.max_tokens_cap.get_or_insert(4096);
            settings.max_tool_rounds.get_or_insert(5);
        }
        settings
    }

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
        match settings.max_rpm.is_none_or(|limit| self.sampling.lock().admit(limit, Instant::now()))
        {
            true => Ok(params),
            false => Err(refused("The server passed sampling.max_rpm; try again in a minute.")),
        }
    }

    /// Deals with a modern server's `input_required`.
    pub(super) async fn next_round(
        &self,
        call: Call<'_>,
        result: Message,
    ) -> Result<Round, Failure> {
        let unanswerable = |refusal: RpcError| {
            let message = format!(
                "The server {:?} asked a question that got no answer: {}",
                call.server,
                self.sanitize(&refusal.message)
            );
            Failure::new(FailureKind::Denied, message)
        };
        let requests = json::members(result.get(Key::InputRequests).unwrap_or_default())
            .take(MAX_QUESTIONS + 1);
        let questions = requests.map(|(key, request)| {
            let method = json::get_text(request, "method")
                .and_then(|name| Method::parse(&name))
                .filter(|method| method.is_question());
            let params = json::get(request, "params")
                .map_or(Bytes::from_static(b"{}"), |params| result.bytes().slice_ref(params));
            Some((key, request, Question { method: method?, params }))
        });
        let questions = questions
            .collect::<Option<Vec<_>>>()
            .filter(|questions| questions.len() <= MAX_QUESTIONS);
        let questions = questions.ok_or_else(|| {
            unanswerable(refused("It is of an unknown kind, or one of too many."))
        })?;
        let client = call.caller.client();
        let is_for_here = |question: &Question| match question.method {
            Method::ListRoots => !self.config.roots.is_empty(),
            Method::Sample => client.samples_here,
            _ => false,
        };
        let is_local =
            !questions.is_empty() && questions.iter().all(|(.., question)| is_for_here(question));
        if client.era == Era::Modern && !is_local {
            let mut vetted = Object::new();
            for (key, request, question) in &questions {
                if question.method == Method::Sample && client.samples_here {
                    let mixed = "The client cannot sample, and mcpool does so only in a round without other questions.";
                    return Err(unanswerable(refused(mixed)));
                }
                let params = match self.vet(question.clone(), client) {
                    Ok(vetted) => vetted.params,
                    Err(missing) if missing.data.is_some() => {
                        return rewritten(
                            RpcError { code: code::MISSING_CAPABILITY, ..missing }
                                .reply(result.id()),
                        );
                    }
                    Err(refusal) => return Err(unanswerable(refusal)),
                };
                let request = if params == question.params {
                    request.to_vec()
                } else {
                    json::with(request, "params", Some(&params))
                };
                vetted = vetted.member(key, &request);
            }
            let vetted = vetted.finish();
            return rewritten(
                result
                    .edit()
                    .change(Key::InputRequests, result.get(Key::InputRequests).map(|_| &vetted[..]))
                    .finish(),
            );
        }
        let answers = join_all(
            questions.iter().map(|(.., question)| self.ask(question.clone(), call.caller)),
        )
        .await;
        let mut responses = Object::new();
        for ((key, ..), answer) in questions.iter().zip(answers) {
            responses = responses.member(key, &answer.map_err(unanswerable)?);
        }
        Ok(Round::Continue(Continuation {
            state: result.share(Key::RequestState),
            responses: (!questions.is_empty()).then(|| responses.finish()),
        }))
    }
}

fn rewritten(frame: mcpool_wire::Frame) -> Result<Round, Failure> {
    Message::from_frame(frame)
        .map(Round::Return)
        .map_err(|error| Failure::new(FailureKind::Unavailable, error.to_string()))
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
