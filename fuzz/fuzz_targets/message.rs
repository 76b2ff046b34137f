//! Checks that any message that parses can be edited, written as one line, and read back.
#![no_main]

use bytes::Bytes;
use mcpool_wire::framing::{self, Packet};
use mcpool_wire::{Key, Kind, Message, WireError};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = Bytes::copy_from_slice(bytes);
    let from_client = match framing::from_client(bytes.clone(), 128) {
        Packet::Single(parsed) => vec![parsed],
        Packet::Batch(items) => items,
    };
    for message in framing::from_server(bytes, 128).chain(from_client).flatten() {
        let mut edit = message.edit();
        edit.set(Key::Name, b"\"n\"").set(Key::ProgressToken, b"7").remove(Key::Task);
        let edited =
            Message::from_frame(edit.finish()).unwrap_or_else(|error: WireError| panic!("{error}"));
        assert!(!edited.bytes().contains(&b'\n') && !edited.bytes().contains(&b'\r'));
        assert_eq!((edited.kind(), edited.method()), (message.kind(), message.method()));
        assert_eq!(edited.get(Key::Name), Some(&b"\"n\""[..]));
        assert_eq!(edited.get(Key::ProgressToken), Some(&b"7"[..]));
        assert_eq!(edited.get(Key::Task), None);
        if message.kind() == Kind::Request {
            assert_eq!(edited.id(), message.id());
            assert_eq!(edited.get(Key::Arguments), message.get(Key::Arguments));
        }
    }
});
