use super::*;

#[test]
fn masks_what_looks_like_a_credential() {
    for (text, expected) in [
        ("bad ghp_abc123 here", "bad [REDACTED] here"),
        ("SK-proj-abc_1.", "[REDACTED]."),
        ("Authorization: bearer a.b-c==", "Authorization: bearer [REDACTED]"),
        ("Authorization: Basic dTpw", "Authorization: Basic [REDACTED]"),
        ("?Token=abc&page=2", "?Token=[REDACTED]&page=2"),
        ("API_KEY=é1 password='a b'", "API_KEY=[REDACTED] password=[REDACTED]"),
        (r#"secret="unclosed"#, "secret=[REDACTED]"),
        (r#"{"access_token": "a\"b","n":1}"#, r#"{"access_token": "[REDACTED]","n":1}"#),
        ("postgres://me:p@ss@db/x", "postgres://[REDACTED]@db/x"),
    ] {
        assert_eq!(Redactor::default().redact(text), expected);
    }
}

#[test]
fn leaves_ordinary_text() {
    let redactor = Redactor::new(vec![String::new(), "true".into()]);
    let text = "task-list is true at https://example.com/@me; the key is missing";
    assert_eq!(redactor.redact(text), text);
}

#[test]
fn masks_known_values_in_every_form() {
    let secrets = ["p@ss \"word\"", "line-one\nline-two", "Bearer opaque1"];
    let redactor = Redactor::new(secrets.map(String::from).to_vec());
    for form in ["p@ss \"word\"", r#"p@ss \"word\""#, "p%40ss%20%22word%22", "line-two", "opaque1"]
    {
        assert_eq!(redactor.redact(&format!("<{form}>")), "<[REDACTED]>");
    }
    assert!(!format!("{redactor:?}").contains("opaque1"));
}

#[test]
fn overlapping_secrets_leave_no_part() {
    let redactor = Redactor::new(vec!["abcdefgh".into(), "efghijkl".into()]);
    assert_eq!(redactor.redact("abcdefghijkl!"), "[REDACTED]!");
}

#[test]
fn printable_text_cannot_steer_a_terminal() {
    assert!(matches!(printable("plain\té"), Cow::Borrowed(_)));
    assert_eq!(printable("\x1b[1;31mred\x1b[0m"), "red");
    assert_eq!(printable("a\r\n\x1b[2J\u{9b}\u{202e}"), r"a\r\n\u{1b}[2J\u{9b}\u{202e}");
}
