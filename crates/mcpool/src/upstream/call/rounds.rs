//! The rounds in which a modern server asks its questions, each in an `input_required` result.

use bytes::Bytes;
use futures_util::future::join_all;
use mcpool_wire::json::{self, Object};
use mcpool_wire::{Era, Key, Message, Method, RpcError, code};

use super::Call;
use crate::base::error::{Failure, FailureKind};
use crate::caller::Question;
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

/// Handles an `input_required` result. A modern client gets the result, once its questions are
/// validated. For any other client, or if mcpool answers all the questions itself, the answers are
/// collected here.
pub(super) async fn next_round(
    server: &ServerInfo,
    limits: &QuestionLimits,
    call: Call<'_>,
    result: Message,
) -> Result<Round, Failure> {
    let unanswerable = |refusal: RpcError| {
        let message = format!(
            "The server {:?} asked a question that got no answer: {}",
            call.server,
            server.sanitize(&refusal.message)
        );
        Failure::new(FailureKind::Denied, message)
    };
    let requests =
        json::members(result.get(Key::InputRequests).unwrap_or_default()).take(MAX_QUESTIONS + 1);
    let questions = requests.map(|(key, request)| {
        let method = json::get_text(request, "method")
            .and_then(|name| Method::parse(&name))
            .filter(|method| method.is_question());
        let params = json::get(request, "params")
            .map_or(Bytes::from_static(b"{}"), |params| result.bytes().slice_ref(params));
        Some((key, request, Question { method: method?, params }))
    });
    let questions =
        questions.collect::<Option<Vec<_>>>().filter(|questions| questions.len() <= MAX_QUESTIONS);
    let questions = questions
        .ok_or_else(|| unanswerable(refused("It is of an unknown kind, or one of too many.")))?;
    let client = call.caller.client();
    let is_answered_here = |question: &Question| match question.method {
        Method::ListRoots => !server.config.roots.is_empty(),
        Method::Sample => client.samples_in_process,
        _ => false,
    };
    let is_local =
        !questions.is_empty() && questions.iter().all(|(.., question)| is_answered_here(question));
    if client.era == Era::Modern && !is_local {
        let mut validated = Object::new();
        for (key, request, question) in &questions {
            if question.method == Method::Sample && client.samples_in_process {
                let mixed = "The client cannot sample, and mcpool does so only in a round without other questions.";
                return Err(unanswerable(refused(mixed)));
            }
            let params = match limits.validate(question.clone(), client) {
                Ok(validated) => validated.params,
                Err(missing) if missing.data.is_some() => {
                    return rewritten(
                        RpcError { code: code::MISSING_CAPABILITY, ..missing }.reply(result.id()),
                    );
                }
                Err(refusal) => return Err(unanswerable(refusal)),
            };
            let request = if params == question.params {
                request.to_vec()
            } else {
                json::with(request, "params", Some(&params))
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
        join_all(questions.iter().map(|(.., question)| limits.ask(question.clone(), call.caller)))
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

fn rewritten(frame: mcpool_wire::Frame) -> Result<Round, Failure> {
    Message::from_frame(frame)
        .map(Round::Return)
        .map_err(|error| Failure::new(FailureKind::Unavailable, error.to_string()))
}
