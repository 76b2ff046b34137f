//! Checks that questions, task results and instructions reach only their own callers.

use serde_json::{Value, json};

use super::Target;
use crate::{Client, Message};

/// The server of which some users are denied everything.
const RESTRICTED_SERVER: &str = "tls";
const OUTSIDER: &str = "outsider";

/// What became of something that is meant for one caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observation {
    OwnQuestion,
    RefusedQuestion,
    OwnTaskResult,
    LostTask,
    InstructionsShown,
    InstructionsWithheld,
    ForeignQuestion,
    ForeignTaskResult,
    ForbiddenInstructions,
}

impl Observation {
    /// What a run must see, or else its checks prove nothing.
    pub const EXPECTED: [Self; 5] = [
        Self::OwnQuestion,
        Self::RefusedQuestion,
        Self::OwnTaskResult,
        Self::InstructionsShown,
        Self::InstructionsWithheld,
    ];
    /// What breaks a promise.
    pub const LEAKS: [Self; 3] =
        [Self::ForeignQuestion, Self::ForeignTaskResult, Self::ForbiddenInstructions];

    /// The name in the report.
    pub fn name(self) -> &'static str {
        match self {
            Self::OwnQuestion => "questions that reached their own caller",
            Self::RefusedQuestion => "questions that were refused",
            Self::OwnTaskResult => "task results that reached their own caller",
            Self::LostTask => "task results that could not be fetched",
            Self::InstructionsShown => "handshakes with a restricted server's instructions",
            Self::InstructionsWithheld => "handshakes without them, for a denied caller",
            Self::ForeignQuestion => "questions to the wrong caller",
            Self::ForeignTaskResult => "task results to the wrong caller",
            Self::ForbiddenInstructions => "instructions to a denied caller",
        }
    }
}

/// The user of the client with this number. Half of the clients have only their key.
pub fn user_of(number: usize) -> Option<String> {
    match number % 4 {
        0 => Some(format!("user{number}")),
        1 => Some(format!("{OUTSIDER}{number}")),
        _ => None,
    }
}

/// The rule that denies the restricted server to outsiders.
pub fn policies() -> Value {
    let when = format!("principal.user.startsWith('{OUTSIDER}')");
    json!([{"servers": [RESTRICTED_SERVER], "when": when, "action": "deny"}])
}

/// Judges the instructions in a handshake of the client with this number.
pub fn check_instructions(handshake: &Value, number: usize) -> Option<Observation> {
    let text = handshake["instructions"].as_str()?;
    let is_denied = user_of(number).is_some_and(|user| user.starts_with(OUTSIDER));
    match (is_denied, text.contains(&Target::instructions(RESTRICTED_SERVER))) {
        (true, true) => Some(Observation::ForbiddenInstructions),
        (true, false) => Some(Observation::InstructionsWithheld),
        (false, true) => Some(Observation::InstructionsShown),
        (false, false) => None,
    }
}

/// Judges every question that a client has got. A question's message is the text of its call.
pub fn check_questions(client: &Client, number: usize) -> Vec<Observation> {
    let questions = client.received("elicitation/create");
    questions.iter().map(|question| check_question(question, number)).collect()
}

fn check_question(question: &Value, number: usize) -> Observation {
    let text = question["params"]["message"].as_str().unwrap_or_default();
    match text.starts_with(&format!("{number}/")) {
        true => Observation::OwnQuestion,
        false => Observation::ForeignQuestion,
    }
}

/// Judges the reply to `tasks/result` or a modern `tasks/get`, for the task of the call `text`.
pub fn check_task_result(reply: &Message, text: &str) -> Observation {
    let result = reply["result"].get("result").unwrap_or(&reply["result"]);
    match result["content"][0]["text"].as_str() {
        Some(found) if found == text => Observation::OwnTaskResult,
        Some(_) => Observation::ForeignTaskResult,
        None => Observation::LostTask,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_check_finds_its_leak() {
        let question = json!({"params": {"message": "11/5"}});
        assert_eq!(check_question(&question, 11), Observation::OwnQuestion);
        assert_eq!(check_question(&question, 1), Observation::ForeignQuestion);

        let result = json!({"content": [{"text": "11/5"}]});
        for body in [json!({"result": result}), result] {
            let reply = Message::new(json!({"result": body}).to_string());
            assert_eq!(check_task_result(&reply, "11/5"), Observation::OwnTaskResult);
            assert_eq!(check_task_result(&reply, "1/5"), Observation::ForeignTaskResult);
        }

        let handshake = json!({"instructions": Target::instructions(RESTRICTED_SERVER)});
        assert_eq!(check_instructions(&handshake, 0), Some(Observation::InstructionsShown));
        assert_eq!(check_instructions(&handshake, 1), Some(Observation::ForbiddenInstructions));
    }
}
