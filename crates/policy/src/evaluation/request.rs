//! Finds the subject and the arguments of a request.

use mcpool::internal::intercept::PolicyRequest;
use mcpool::{Failure, FailureKind};
use mcpool_wire::{Key, Method, json};

use crate::input::{Subject, SubjectKind};

/// The longest name or URI. Each is normalized and matched on the thread that relays.
const MAX_NAME_BYTES: usize = 256 << 10;

/// What a request does with its subject.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequestKind {
    Call,
    /// A completion or a subscription. It is allowed to those who could make the call without an
    /// approval, and sets no label or counter.
    Auxiliary,
    /// A request about a task. The call that made the task has been evaluated, but not its result.
    Task,
}

/// What rules need to know of a request.
pub(super) struct ParsedRequest<'a> {
    pub kind: RequestKind,
    pub subject: Subject<'a>,
    /// `None` for a task whose call's arguments were too large to keep.
    pub arguments: Option<&'a [u8]>,
}

impl<'a> ParsedRequest<'a> {
    /// Fails for a request that has no subject, since rules cannot be applied to it.
    pub fn new(request: &PolicyRequest<'a>) -> Result<Self, Failure> {
        if request.route.name().len() > MAX_NAME_BYTES {
            let message = "The request was not sent, since its name or URI is longer than 256 KiB.";
            return Err(Failure::new(FailureKind::TooLarge, message));
        }
        Self::parse(request).ok_or_else(|| {
            let message = "The request was not sent, since the rules cannot tell what it is about.";
            Failure::new(FailureKind::Denied, message)
        })
    }

    fn parse(request: &PolicyRequest<'a>) -> Option<Self> {
        const EMPTY: Option<&[u8]> = Some(b"{}");
        let (route, message) = (request.route, request.request);
        let (mut name, mut item) = (route.name(), route.item());
        let (kind, subject_kind, arguments) = match (message.method(), route.origin()) {
            (_, Some(origin)) => {
                (name, item) = (&origin.name, origin.item.as_ref());
                (RequestKind::Task, subject_kind(origin.method)?, origin.arguments.as_deref())
            }
            (Method::Subscribe, _) => (RequestKind::Auxiliary, SubjectKind::Resource, EMPTY),
            (Method::Complete, _) => {
                let is_prompt = json::get_text(message.get(Key::Ref)?, "type")? == "ref/prompt";
                let known = json::path(message.body(), &["context", "arguments"])
                    .filter(|it| json::is_object(it));
                (
                    RequestKind::Auxiliary,
                    if is_prompt { SubjectKind::Prompt } else { SubjectKind::Resource },
                    known.or(EMPTY),
                )
            }
            (method, _) => {
                (RequestKind::Call, subject_kind(method)?, message.get(Key::Arguments).or(EMPTY))
            }
        };
        // A server ignores the arguments of a read, so they must not sway a rule.
        let is_read = subject_kind == SubjectKind::Resource && kind != RequestKind::Auxiliary;
        Some(Self {
            kind,
            subject: Subject::of_item(subject_kind, route.server(), route.is_trusted(), name, item),
            arguments: if is_read { EMPTY } else { arguments },
        })
    }
}

fn subject_kind(method: Method) -> Option<SubjectKind> {
    match method {
        Method::CallTool => Some(SubjectKind::Tool),
        Method::GetPrompt => Some(SubjectKind::Prompt),
        Method::ReadResource => Some(SubjectKind::Resource),
        _ => None,
    }
}
