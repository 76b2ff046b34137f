//! Parses the messages in one text from a server, without holding up other tasks.

use std::ops::ControlFlow;

use bytes::Bytes;
use mcpool_wire::framing::{self, Parsed};

use crate::base::pacer::Pacer;
use crate::base::workers::Job;

/// How many messages one job parses of a large text, which may hold millions.
const MESSAGES_PER_JOB: usize = 256;

/// Passes each message in `text` to `handle`, until that breaks with a value.
pub(super) async fn for_each_message<T>(
    text: Bytes,
    depth: usize,
    pacer: &mut Pacer,
    mut handle: impl FnMut(Parsed) -> ControlFlow<T>,
) -> Option<T> {
    let is_large = Job::is_large(text.len());
    let mut messages = framing::from_server(text, depth);
    if !is_large {
        return handle_all(messages, pacer, &mut handle).await;
    }
    Box::pin(async move {
        loop {
            let parse =
                move || (Vec::from_iter(messages.by_ref().take(MESSAGES_PER_JOB)), messages);
            let (parsed, rest) = Job::Message.run(parse).await;
            let is_last = parsed.len() < MESSAGES_PER_JOB;
            let found = handle_all(parsed.into_iter(), pacer, &mut handle).await;
            if is_last || found.is_some() {
                return found;
            }
            messages = rest;
        }
    })
    .await
}

async fn handle_all<T>(
    messages: impl Iterator<Item = Parsed>,
    pacer: &mut Pacer,
    handle: &mut impl FnMut(Parsed) -> ControlFlow<T>,
) -> Option<T> {
    for parsed in messages {
        let is_reply = parsed.as_ref().is_ok_and(|message| message.is_reply());
        if let ControlFlow::Break(found) = handle(parsed) {
            return Some(found);
        }
        pacer.after_message(is_reply).await;
    }
    None
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// The most messages of `text` that were handled without a turn for another task, and their
    /// total.
    async fn longest_turn(text: String) -> (usize, usize) {
        let (turn, mut longest, mut total) = (Cell::new(0), 0, 0);
        let mut pacer = Pacer::default();
        let reading = for_each_message(text.into(), 16, &mut pacer, |_| {
            turn.set(turn.get() + 1);
            (longest, total) = (longest.max(turn.get()), total + 1);
            ControlFlow::<()>::Continue(())
        });
        let bystander = async {
            loop {
                turn.set(0);
                tokio::task::yield_now().await;
            }
        };
        tokio::select! { biased; _ = reading => {}, () = bystander => {} }
        (longest, total)
    }

    #[tokio::test]
    async fn a_line_of_many_messages_is_read_in_turns() {
        for padding in [0, 3 << 20] {
            let text = r#"{"method":"a"}{}"#.repeat(1000) + &" ".repeat(padding);
            let (longest, total) = longest_turn(text).await;
            assert!(longest <= 128 && total == 2000, "{longest} of {total}");
        }
    }
}
