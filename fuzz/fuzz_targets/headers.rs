//! Checks that any text can be encoded for a header and a log line, and that an argument that is
//! mirrored into a header agrees with that header.
#![no_main]

use mcpool_wire::headers::{Param, decode, encode};
use mcpool_wire::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let encoded = encode(text);
    assert!(encoded.bytes().all(|byte| matches!(byte, b' '..=b'~')));
    assert_eq!(decode(encoded.as_bytes()).as_deref(), Some(text));
    decode(text.as_bytes());
    mcpool::fuzzing::log_line(text);

    let (schema, arguments) = text.split_once('\n').unwrap_or((text, "{}"));
    if [schema, arguments].iter().all(|part| json::validate(part.as_bytes(), 128).is_ok()) {
        for param in Param::all_in(schema.as_bytes()).unwrap_or_default() {
            let header = param.value(arguments.as_bytes()).map(|value| encode(&value).into_owned());
            assert!(param.agrees(arguments.as_bytes(), header.as_deref().map(str::as_bytes)));
        }
    }
});
