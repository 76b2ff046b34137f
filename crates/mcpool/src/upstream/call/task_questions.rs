//! Applies a server's settings to the questions inside a modern task, which come in the results of
//! `tasks/get` and are answered with `tasks/update`.

use mcpool_wire::json::{self, Object};
use mcpool_wire::{Key, Kind, Message, Method, RpcError};

use super::permit::CallPermit;
use super::retry::send_with_retries;
use super::rounds::{Continuation, InputRequest, is_answered_here, read_questions, unanswerable};
use super::task::{QuestionState, TaskHandle};
use super::{Call, unreadable};
use crate::base::error::{Failure, FailureKind};
use crate::upstream::instance::Instance;
use crate::upstream::questions::refused;

/// How many of a task's questions are remembered: four times the most that it may have open.
const REMEMBERED_QUESTIONS: usize = 256;
const MAX_KEY_BYTES: usize = 1024;

/// Returns `reply` with only the questions that the client may get, as it is to see them. The
/// questions that mcpool answers itself are answered now. Fails if a question is refused.
pub(super) async fn screen_questions(
    task: &TaskHandle,
    call: Call<'_>,
    permit: &CallPermit,
    reply: &Message,
) -> Result<Message, Failure> {
    let (instance, client) = (permit.instance(), call.caller.client());
    let refuse = |refusal: RpcError| unanswerable(&instance.server, call.server, &refusal);
    // Held throughout, so that two polls at once do not both run a model for one question.
    let mut known = task.questions.lock().await;
    let (mut shown, mut is_any_shown) = (Object::new(), false);
    let questions = read_questions(reply).map_err(refuse)?;
    for input in &questions {
        let key = json::text(input.key).filter(|key| key.len() <= MAX_KEY_BYTES);
        let key = key.ok_or_else(|| refuse(refused("Its key is too long.")))?;
        let position = known.iter().position(|(known, _)| *known == key);
        // Taken out, so that the key of a question which is now refused can no longer be answered.
        let before = position.map(|at| known.remove(at).1);
        let state = match before {
            Some(QuestionState::AnsweredHere) => QuestionState::AnsweredHere,
            _ if is_answered_here(&instance.server.config, client, &input.question) => {
                answer_here(task, call, permit, input).await?;
                QuestionState::AnsweredHere
            }
            _ => {
                // Every poll repeats a question, which counts against `max_rpm` once.
                let validated = match before {
                    Some(QuestionState::Shown) => {
                        instance.questions.revalidate(input.question.clone(), client)
                    }
                    _ => instance.questions.validate(input.question.clone(), client),
                };
                shown = shown.member(input.key, &input.with(&validated.map_err(refuse)?));
                is_any_shown = true;
                QuestionState::Shown
            }
        };
        if known.len() >= REMEMBERED_QUESTIONS {
            known.remove(0);
        }
        known.push((key.into_owned(), state));
    }
    if questions.is_empty() {
        return Ok(reply.clone());
    }
    let shown = shown.finish();
    let mut result = json::with(reply.body(), "inputRequests", is_any_shown.then_some(&shown[..]));
    if !is_any_shown && json::get_text(&result, "status").as_deref() == Some("input_required") {
        result = json::with(&result, "status", Some(br#""working""#));
    }
    Message::from_frame(mcpool_wire::result(reply.id(), &result)).map_err(unreadable)
}

/// Answers a question from the configured roots or with mcpool's own sampler.
async fn answer_here(
    task: &TaskHandle,
    call: Call<'_>,
    permit: &CallPermit,
    input: &InputRequest<'_>,
) -> Result<(), Failure> {
    let instance = permit.instance();
    let refuse = |refusal: RpcError| unanswerable(&instance.server, call.server, &refusal);
    let answer = instance.questions.ask(input.question.clone(), call.caller).await;
    let responses = Object::new().member(input.key, &answer.map_err(refuse)?).finish();
    let request = &task.request(Method::UpdateTask).map_err(unreadable)?;
    let update = Call { request, name: Some(task.id()), tool: None, task: Some(task), ..call };
    let answers = Continuation { state: None, responses: Some(responses) };
    let reply = send_with_retries(update, permit, Some(&answers)).await?.message;
    match reply.kind() {
        Kind::Result => Ok(()),
        _ => Err(refuse(RpcError::of(&reply))),
    }
}

/// Fails if a request answers a question that the client was not asked, where the server's settings
/// keep some questions from clients. The keys of a task's questions may be easy to guess.
pub(super) async fn check_answers(
    task: &TaskHandle,
    call: Call<'_>,
    instance: &Instance,
) -> Result<(), Failure> {
    let Some(responses) = call.request.get(Key::InputResponses) else { return Ok(()) };
    let (mut known, withholds) = (task.questions.lock().await, instance.questions.withholds_any());
    for (key, _) in json::members(responses) {
        let key = json::text(key).unwrap_or_default();
        match known.iter_mut().find(|(known, _)| *known == key) {
            Some((_, state @ (QuestionState::Shown | QuestionState::AnsweredByClient))) => {
                *state = QuestionState::AnsweredByClient;
            }
            _ if withholds => {
                let message = format!(
                    "The answers were not sent to the server {:?}: one is for a question that \
                     mcpool has not passed on. Answer only the questions that tasks/get shows.",
                    call.server
                );
                return Err(Failure::new(FailureKind::Denied, message));
            }
            _ => {}
        }
    }
    Ok(())
}
