//! Checks that the JSON scanner accepts exactly what `serde_json` does, and that no input makes its
//! readers, schema repair or the rendering of results panic.
#![no_main]

use mcpool_wire::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let theirs = str::from_utf8(bytes)
        .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
    assert_eq!(json::validate(bytes, usize::MAX).is_ok(), theirs);

    let text = json::text(bytes.trim_ascii());
    if let Ok(expected) = serde_json::from_slice::<String>(bytes) {
        assert_eq!(text.as_deref(), Some(&*expected));
    }
    let values = json::members(bytes).map(|(_, value)| value).chain(json::elements(bytes));
    assert!(values.map(<[u8]>::len).sum::<usize>() <= bytes.len());
    mcpool::fuzzing::server_json(bytes);
});
