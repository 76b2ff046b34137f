//! A rule's input in a form that can go to another thread.

use std::sync::Arc;

use bytes::Bytes;
use mcpool::internal::calls::ListedItem;
use mcpool::internal::intercept::CallerContext;

use super::{CallResult, RuleInput, Subject, SubjectKind};

/// An owned copy of a [`RuleInput`]. It leaves out the labels and counters, which may change while
/// a job is queued.
pub(crate) struct OwnedInput {
    kind: SubjectKind,
    server: String,
    is_trusted: bool,
    name: String,
    item: Option<Arc<ListedItem>>,
    agent: String,
    context: CallerContext,
    arguments: Option<Bytes>,
    session_labels: Vec<String>,
    /// The result, and whether it is an error.
    result: Option<(Bytes, bool)>,
}

impl OwnedInput {
    pub fn new(input: &RuleInput) -> Self {
        let subject = input.subject;
        Self {
            kind: subject.kind,
            server: subject.server.to_owned(),
            is_trusted: subject.is_trusted,
            name: subject.name.to_owned(),
            item: subject.item.cloned(),
            agent: input.agent.to_owned(),
            context: input.context.clone(),
            arguments: input.arguments.map(|it| share(it, input.message)),
            session_labels: input.session_labels.to_vec(),
            result: input.result.map(|it| (share(it.json, it.message), it.is_error)),
        }
    }

    /// Lends `work` the input.
    pub fn with<T>(&self, work: impl FnOnce(RuleInput) -> T) -> T {
        let item = self.item.as_ref();
        let subject = Subject::of_item(self.kind, &self.server, self.is_trusted, &self.name, item);
        let result = self.result.as_ref().map(|(json, is_error)| CallResult::new(json, *is_error));
        work(RuleInput {
            arguments: self.arguments.as_deref(),
            session_labels: &self.session_labels,
            result: result.as_ref(),
            ..RuleInput::new(&subject, &self.agent, &self.context)
        })
    }
}

/// `part` without a copy if it lies in `buffer`, and else a copy.
pub(crate) fn share(part: &[u8], buffer: Option<&Bytes>) -> Bytes {
    let buffer = buffer.filter(|it| it.as_ptr_range().contains(&part.as_ptr()));
    buffer.map_or_else(|| Bytes::copy_from_slice(part), |it| it.slice_ref(part))
}
