use crate::headers::{Param, ParamError, decode, encode};

#[test]
fn values_that_a_header_cannot_hold_are_encoded() {
    assert_eq!(encode("eu west"), "eu west");
    for text in ["ü", " a", "a\r\nb: c", "=?base64?x?="] {
        let encoded = encode(text);
        assert!(encoded != text && encoded.bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(decode(encoded.as_bytes()).unwrap(), text);
    }
    assert_eq!(decode(b"=?base64?!?="), None);
}

#[test]
fn mirrored_arguments_are_found_and_compared() {
    let schema = br#"{"properties":{"x-mcp-header":{"type":"string"},
        "a":{"properties":{"n":{"type":"integer","x-mcp-header":"Count"}}}}}"#;
    let [param] = &Param::all_in(schema).unwrap()[..] else { panic!() };
    assert_eq!(param.header(), "mcp-param-count");
    assert!(param.agrees(br#"{"a":{"n":42}}"#, Some(b"42.0")));
    assert!(param.agrees(br#"{"a":{"n":null}}"#, None));
    assert!(!param.agrees(br#"{"a":{"n":42}}"#, None));
    assert!(!param.agrees(b"{}", Some(b"42")));
}

#[test]
fn bad_annotations_are_named() {
    for (properties, error) in [
        (r#""a":{"x-mcp-header":"a b"}"#, ParamError::Name),
        (r#""a":{"x-mcp-header":"A"},"b":{"x-mcp-header":"a"}"#, ParamError::Repeated),
        (r#""a":{"type":"number","x-mcp-header":"A"}"#, ParamError::Type),
        (r#""a":{"anyOf":[{"x-mcp-header":"A"}]}"#, ParamError::NotOnProperty),
    ] {
        assert_eq!(
            Param::all_in(format!(r#"{{"properties":{{{properties}}}}}"#).as_bytes()),
            Err(error)
        );
    }
}
