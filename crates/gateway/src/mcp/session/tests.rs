//! What becomes of a question whose client stops reading, on Tokio's paused clock.

use std::time::Duration;

use bytes::Bytes;
use mcpool::internal::calls::{Client, Holds, Question};
use mcpool_wire::Method;
use tokio::time::{Instant, sleep, timeout};

use super::legacy_client::LegacyClient;
use crate::mcp::outbound::OutboundQueue;

/// The whole seconds after which an unanswered question fails, if it does within 1,000. The client
/// reads its stream during each range of seconds in `reading`.
async fn fails_after(holds: Holds, reading: &[(u64, u64)]) -> Option<u64> {
    let (queue, began) = (OutboundQueue::new(), Instant::now());
    let client = LegacyClient::new(b"{}", Client::plain(None), queue.clone(), None);
    let question = Question { method: Method::Elicit, params: Bytes::from_static(b"{}"), holds };
    let read = async {
        for &(from, until) in reading {
            tokio::time::sleep_until(began + Duration::from_secs(from)).await;
            let _reader = queue.read_from(None);
            sleep(Duration::from_secs(until - from)).await;
        }
    };
    let ask = async {
        let answer = timeout(Duration::from_secs(1000), client.ask_on(&queue, question)).await;
        assert!(answer.ok()?.is_err());
        Some(began.elapsed().as_secs())
    };
    tokio::join!(read, ask).1
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_for_a_lost_stream_according_to_what_it_holds() {
    assert_eq!(fails_after(Holds::Process, &[(0, 10)]).await, Some(13));
    assert_eq!(fails_after(Holds::Call, &[(0, 10)]).await, Some(42));
    assert_eq!(fails_after(Holds::Nothing, &[(0, 10)]).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_resumes_its_stream_keeps_its_question() {
    assert_eq!(fails_after(Holds::Process, &[(0, 10), (12, 2000)]).await, None);
}
