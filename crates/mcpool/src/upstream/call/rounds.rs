//! The rounds in which a modern server asks its questions, each in an `input_required` result.

use bytes::Bytes;
use futures_util::future::join_all;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Message, Method, RpcError, code};

use super::{Call, unreadable};
use crate::base::error::{Failure, FailureKind};
use crate::caller::{Client, Holds, Question};
use crate::config::ServerConfig;
use crate::upstream::questions::{QuestionLimits, refused};
use crate::upstream::server_info::ServerInfo;

/// The most questions in one round.
const MAX_QUESTIONS: usize = 64;

/// What is added to a modern request when it is sent again: the server's `requestState`, and the
/// answers.
pub(super) struct Continuation {
    pub state: Option<Bytes>,
    pub responses: Option<Vec<u8>>,
}

/// What follows an `input_required` result.
pub(super) enum Round {
    /// The caller gets this message, and answers by sending the request again itself.
    Return(Message),
    /// mcpool has the answers, and sends the request again.
    Continue(Continuation),
}

/// One member of `inputRequests`.
pub(super) struct InputRequest<'a> {
    /// The member's key, as JSON.
    pub key: &'a [u8],
    raw: &'a [u8],
    pub question: Question,
}

impl InputRequest<'_> {
    /// The member's value, with the parameters of `validated`.
    pub fn with(&self, validated: &Question) -> Vec<u8> {
        match validated.params == self.question.params {
            true => self.raw.to_vec(),
            false => json::with(self.raw, "params", Some(&validated.params)),
        }
    }
}

/// Reads the `inputRequests` of a result.
pub(super) fn read_questions(result: &Message) -> Result<Vec<InputRequest<'_>>, RpcError> {
    let requests =
        json::members(result.get(Key::InputRequests).unwrap_or_default()).take(MAX_QUESTIONS + 1);
    let questions = requests.map(|(key, raw)| {
        // Of a repeated member, mcpool reads the first and a client may read the last.
        let count = |name| json::members(raw).filter(|(key, _)| json::is_text(key, name)).count();
        let method = json::get_text(raw, "method")
            .and_then(|name| Method::parse(&name))
            .filter(|method| method.is_question() && count("method") == 1 && count("params") <= 1);
        let params = json::get(raw, "params")
            .map_or(Bytes::from_static(b"{}"), |params| result.bytes().slice_ref(params));
        let question = Question { method: method?, params, holds: Holds::Call };
        Some(InputRequest { key, raw, question })
    });
    let questions =
        questions.collect::<Option<Vec<_>>>().filter(|questions| questions.len() <= MAX_QUESTIONS);
    questions.ok_or_else(|| refused("It is of an unknown kind, or one of too many."))
}

/// Whether mcpool answers a question itself, from the configured roots or with its own sampler.
pub(super) fn is_answered_here(
    config: &ServerConfig,
    client: &Client,
    question: &Question,
) -> bool {
    match question.method {
        Method::ListRoots => !config.roots.is_empty(),
        Method::Sample => client.samples_in_process,
        _ => false,
    }
}

/// The failure of a call whose question was refused. `name` is the server's name for messages.
pub(super) fn unanswerable(server: &ServerInfo, name: &str, refusal: &RpcError) -> Failure {
    let why = server.sanitize(&refusal.message);
    let message = format!("The server {name:?} asked a question that got no answer: {why}");
    Failure::new(FailureKind::Denied, message)
}

/// Handles an `input_required` result. A modern client gets the result, once its questions are
/// validated. For any other client, or if mcpool answers all the questions itself, the answers are
/// collected here.
pub(super) async fn next_round(
    server: &ServerInfo,
    limits: &QuestionLimits,
    call: Call<'_>,
    result: Message,
) -> Result<Round, Failure> {
    let unanswerable = |refusal: RpcError| unanswerable(server, call.server, &refusal);
    let questions = read_questions(&result).map_err(unanswerable)?;
    let client = call.caller.client();
    let is_answered_here =
        |input: &InputRequest<'_>| is_answered_here(&server.config, client, &input.question);
    let is_local = !questions.is_empty() && questions.iter().all(is_answered_here);
    if client.era == Era::Modern && !client.is_script && !is_local {
        let mut validated = Object::new();
        for input @ InputRequest { key, question, .. } in &questions {
            if question.method == Method::Sample && client.samples_in_process {
                let mixed = "The client cannot sample, and mcpool does so only in a round without other questions.";
                return Err(unanswerable(refused(mixed)));
            }
            let request = match limits.validate(question.clone(), client) {
                Ok(validated) => input.with(&validated),
                Err(missing) if missing.data.is_some() => {
                    return rewritten(
                        RpcError { code: code::MISSING_CAPABILITY, ..missing }.reply(result.id()),
                    );
                }
                Err(refusal) => return Err(unanswerable(refusal)),
            };
            validated = validated.member(key, &request);
        }
        let validated = validated.finish();
        return rewritten(
            result
                .edit()
                .change(Key::InputRequests, result.get(Key::InputRequests).map(|_| &validated[..]))
                .finish(),
        );
    }
    let answers =
        join_all(questions.iter().map(|input| limits.ask(input.question.clone(), call.caller)))
            .await;
    let mut responses = Object::new();
    for (InputRequest { key, .. }, answer) in questions.iter().zip(answers) {
        responses = responses.member(key, &answer.map_err(unanswerable)?);
    }
    Ok(Round::Continue(Continuation {
        state: result.share(Key::RequestState),
        responses: (!questions.is_empty()).then(|| responses.finish()),
    }))
}

fn rewritten(frame: mcpool_wire::Frame) -> Result<Round, Failure> {
    Message::from_frame(frame).map(Round::Return).map_err(unreadable)
}
