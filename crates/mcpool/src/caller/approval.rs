//! Asking a caller's own user whether a call may go on.

use mcpool_wire::Method;
use mcpool_wire::json::{self, Object};

use crate::base::error::{Failure, FailureKind};
use crate::base::redact::printable;
use crate::caller::{Caller, Question};

/// The most bytes of one value that a prompt shows, which is more than a person reads in a dialog.
const SHOWN_BYTES: usize = 8 * 1024;

/// What a caller is asked to approve.
#[derive(Clone, Copy)]
pub struct ApprovalPrompt<'a> {
    /// The server's name.
    pub server: &'a str,
    /// The server's own name or URI for what is called.
    pub name: &'a str,
    /// The arguments as the server gets them.
    pub arguments: &'a [u8],
    /// Why approval is needed, in sentences.
    pub reason: &'a str,
    /// Whether the call has already run, so that its result is what needs approval.
    pub has_run: bool,
}

/// The outcome of asking a caller for approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallerDecision {
    /// The user approved.
    Given,
    /// The user refused.
    Refused,
    /// The question got no proper answer.
    Failed,
    /// The caller is a client that takes no forms.
    CannotAsk,
    /// The caller is this process, which has no approver.
    NoApprover,
}

impl ApprovalPrompt<'_> {
    /// The reason that the trust check gives.
    pub const UNTRUSTED: &'static str = "The server is untrusted.";

    /// Asks the caller's user with an elicitation that has no fields.
    pub(crate) async fn elicit_from(self, caller: &(impl Caller + ?Sized)) -> CallerDecision {
        let params = Object::new()
            .text("message", &self.message())
            .raw("requestedSchema", r#"{"type":"object","properties":{}}"#);
        let question = Question::new(Method::Elicit, params.finish().into());
        if caller.client().missing_capability(&question).is_some() {
            return CallerDecision::CannotAsk;
        }
        let Ok(answer) = caller.ask(question).await else { return CallerDecision::Failed };
        // Some clients show a checkbox of their own, and accept the form with it cleared.
        let content = json::get(&answer, "content").unwrap_or_default();
        let says_no = json::get(content, "approved").is_some_and(|flag| flag != b"true");
        match json::get_text(&answer, "action").as_deref() {
            Some("accept") if !says_no => CallerDecision::Given,
            Some(_) => CallerDecision::Refused,
            None => CallerDecision::Failed,
        }
    }

    fn message(&self) -> String {
        let (name, server, reason) = (shown(self.name), shown(self.server), self.reason);
        let arguments = shown(&String::from_utf8_lossy(self.arguments));
        let verb = if self.has_run { "Pass on the result of" } else { "Allow" };
        format!("{verb} {name} on the server {server}? {reason}\nArguments: {arguments}")
    }
}

/// `text` as one printable line. A cut is marked, since what is not shown is approved too.
fn shown(text: &str) -> String {
    let (head, rest) = text.split_at(text.floor_char_boundary(SHOWN_BYTES));
    match rest.len() {
        0 => printable(head).into_owned(),
        more => format!("{}… ({more} more bytes are not shown)", printable(head)),
    }
}

/// Fails unless the caller approves. This is the trust check of a pool with no policy attached, and
/// so with no operator to ask.
pub(crate) async fn require_approval(
    caller: &dyn Caller,
    prompt: ApprovalPrompt<'_>,
) -> Result<(), Failure> {
    let why = match caller.approve(prompt).await {
        CallerDecision::Given => return Ok(()),
        CallerDecision::Refused => "it was refused",
        CallerDecision::Failed => "asking for it failed",
        CallerDecision::CannotAsk | CallerDecision::NoApprover => "there is nobody to ask",
    };
    let message = format!(
        "The call did not run: the server {:?} is untrusted, so it needs approval, and {why}. \
         Do not repeat it unless the user asks.",
        prompt.server
    );
    Err(Failure::new(FailureKind::Denied, message))
}
