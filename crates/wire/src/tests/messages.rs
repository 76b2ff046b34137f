use bytes::{Buf, Bytes};
use fastrand::Rng;

use super::{reply, text, value};
use crate::{Key, Kind, Message, Method, WireError, json};

fn parse(text: &str) -> Result<Message, WireError> {
    Message::parse(Bytes::copy_from_slice(text.as_bytes()), 128)
}

#[test]
fn validation_agrees_with_serde_json_on_damaged_text() {
    let mut rng = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut bytes = value(&mut rng, 4).into_bytes();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..bytes.len());
            bytes[at] = *rng.choice(b"\"\\{}[],:0e.- \n\x01\xffa").unwrap();
        }
        let theirs = str::from_utf8(&bytes)
            .is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        assert_eq!(json::validate(&bytes, 128).is_ok(), theirs, "{}", bytes.escape_ascii());
        refused += usize::from(!theirs);
    }
    assert!((2_000..18_000).contains(&refused));
}

#[test]
fn a_long_string_of_escapes_ends_where_serde_json_says() {
    let mut rng = Rng::with_seed(2);
    let common = ["x", "xxxxxxx", "n", "\\n", "\\t", "\\\"", "é"];
    let rare = ["\\\\", "\\u00e9", "\\/", "\\", "\\x", "\\u12", "\"", "\",\"", "\n"];
    let mut refused = 0;
    for _ in 0..10_000 {
        let pieces = (0..rng.usize(..200)).map(|_| match rng.u8(..100) {
            0 => rare[rng.usize(..rare.len())],
            _ => common[rng.usize(..common.len())],
        });
        let text = format!("[\"{}\"]", pieces.collect::<String>());
        let theirs = serde_json::from_str::<Vec<String>>(&text).ok().map(|it| it.len());
        let ours = json::validate(text.as_bytes(), 8).ok();
        assert_eq!(ours.map(|()| json::elements(text.as_bytes()).count()), theirs, "{text}");
        refused += usize::from(theirs.is_none());
    }
    assert!((1_000..9_000).contains(&refused));
}

#[test]
fn only_the_white_space_of_json_may_surround_a_value() {
    for byte in 0..=127u8 {
        let (value, pad) = (r#"{"id":1,"result":{}}"#, char::from(byte));
        for text in [format!("{value}{pad}"), format!("{pad}{value}")] {
            let is_json = b" \t\n\r".contains(&byte);
            assert_eq!(json::validate(text.as_bytes(), 128).is_ok(), is_json, "{text:?}");
            assert_eq!(parse(&text).is_ok(), is_json, "{text:?}");
        }
    }
}

#[test]
fn an_edit_changes_only_what_it_names() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..2_000 {
        let original = reply(&mut rng, 7);
        let edited = text(parse(&original).unwrap().edit().set(Key::Id, b"\"7\"").finish());
        assert_eq!(edited, original.strip_suffix("7}").unwrap().to_owned() + "\"7\"}");
    }
}

#[test]
fn strings_survive_quoting() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2_000 {
        let original: String = (0..rng.usize(..90)).map(|_| rng.char('\0'..='\u{200}')).collect();
        let quoted = json::quote(&original);
        assert_eq!(serde_json::from_slice::<String>(&quoted).unwrap(), original);
        assert_eq!(json::text(&quoted).unwrap(), original);
    }
    assert_eq!(json::text(br#""\ud83d\ude00 \ud83d \ude00\ud83d\u0041""#).unwrap(), "😀 � ��A");
}

#[test]
fn edits_create_and_drop_containers() {
    let bare = parse(r#"{"id":1,"method":"ping","params":null}"#).unwrap();
    assert_eq!(
        text(bare.edit().set(Key::ProgressToken, b"9").finish()),
        r#"{"id":1,"method":"ping","params":{"_meta":{"progressToken":9}},"jsonrpc":"2.0"}"#
    );
    let full = r#"{"jsonrpc":"2.0","id":1,"method":"x","params":{"b":1,"_meta":{"progressToken":1},"a":2}}"#;
    assert_eq!(
        text(parse(full).unwrap().edit().remove(Key::ProgressToken).finish()),
        r#"{"jsonrpc":"2.0","id":1,"method":"x","params":{"b":1,"a":2}}"#
    );
}

#[test]
fn sloppy_replies_come_out_strict() {
    let sloppy = parse("{\"id\":1,\r\n\"error\":null,\"result\":{\"a\":\n1}}").unwrap();
    assert_eq!(sloppy.kind(), Kind::Result);
    assert_eq!(text(sloppy.edit().finish()), r#"{"id":1,"result":{"a": 1},"jsonrpc":"2.0"}"#);
}

#[test]
fn keys_that_parsers_would_read_differently_are_refused() {
    for (params, key) in [
        (r#"{"name":"a","name":"b"}"#, "name"),
        (r#"{"name":"a","n\u0061me":"b"}"#, "name"),
        (r#"{"name":"a","NAME":"b"}"#, "name"),
        (r#"{"argumentſ":{}}"#, "arguments"),
        (r#"{"_meta":{"progressToken":1,"progresstoken":2}}"#, "progressToken"),
        (r#"{},"Method":"x""#, "method"),
    ] {
        let request = format!(r#"{{"id":1,"method":"tools/call","params":{params}}}"#);
        assert_eq!(parse(&request).unwrap_err(), WireError::AmbiguousKey(key));
    }
    assert!(parse(r#"{"id":1,"result":{"name":1,"Name":2}}"#).is_ok());
    assert_eq!(
        parse(r#"{"id":1,"m\u0065thod":"tools\/call"}"#).unwrap().method(),
        Method::CallTool
    );
}

#[test]
fn depth_is_limited_exactly_and_without_recursion() {
    let nested = |depth: usize| {
        format!(r#"{{"id":1,"result":{{"a":{}{}}}}}"#, "[".repeat(depth), "]".repeat(depth))
    };
    assert!(parse(&nested(126)).is_ok());
    assert_eq!(parse(&nested(127)).unwrap_err(), WireError::TooDeep(128));
    assert!(json::validate(nested(1_000_000).as_bytes(), usize::MAX).is_ok());
}

#[test]
fn a_large_payload_is_shared_and_read_back_whole() {
    let original =
        format!(r#"{{"jsonrpc":"2.0","result":{{"t":"{}"}},"id":1}}"#, "x".repeat(100_000));
    let message = parse(&original).unwrap();
    let mut frame = message.edit().set(Key::Id, b"1").finish();
    assert!(message.bytes().as_ptr_range().contains(&frame.pieces()[1].as_ptr()));
    let mut read = Vec::new();
    while frame.has_remaining() {
        read.extend(frame.copy_to_bytes(frame.remaining().min(7_001)));
    }
    assert_eq!(read, original.as_bytes());
}

#[test]
fn only_a_payload_may_be_huge() {
    let with_huge = |text: &str| parse(&text.replace("HUGE", &"x".repeat(600 << 10))).err();
    for text in [
        r#"{"id":"HUGE","method":"ping"}"#,
        r#"{"id":1,"method":"HUGE"}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"HUGE"}}"#,
        r#"{"method":"notifications/tasks/status","params":{"taskId":"HUGE"}}"#,
    ] {
        assert!(matches!(with_huge(text), Some(WireError::IdentifierTooLong(..))), "{text}");
    }
    assert_eq!(with_huge(r#"{"id":1,"result":{"name":"HUGE"}}"#), None);
    assert_eq!(with_huge(r#"{"id":1,"method":"a","params":{"arguments":{"id":"HUGE"}}}"#), None);
}
