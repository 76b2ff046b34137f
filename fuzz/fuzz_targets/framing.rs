//! Checks that each framer finds the same messages however the stream is cut, in bounded memory.
#![no_main]

use bytes::Bytes;
use mcpool_wire::framing::{BodyFramer, EventFramer, StdioFramer};

const LIMIT: usize = 64;

fn frame(stream: &[u8], step: usize) -> [Vec<Option<Bytes>>; 3] {
    let (mut lines, mut events) = (StdioFramer::new(LIMIT), EventFramer::new(LIMIT));
    let mut body = BodyFramer::new(usize::MAX);
    let mut found = [Vec::new(), Vec::new(), Vec::new()];
    for chunk in stream.chunks(step) {
        lines.buffer().extend_from_slice(chunk);
        events.push(chunk);
        body.push(chunk);
        found[0].extend(std::iter::from_fn(|| lines.next_text()).map(Result::ok));
        found[1]
            .extend(std::iter::from_fn(|| events.next_event()).map(|event| Some(event.ok()?.data)));
        found[2].extend(std::iter::from_fn(|| body.next_text().unwrap()).map(Some));
        assert!(lines.buffer().len() <= LIMIT && events.held() <= 3 * LIMIT);
    }
    found
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [step, stream @ ..] = input {
        assert_eq!(frame(stream, usize::from(*step) + 1), frame(stream, usize::MAX));
    }
});
