use super::*;

fn parse(name: &str, text: &str) -> ConfigNode {
    parse_document(&SourceText::decode(Some(name.as_ref()), text.as_bytes()).unwrap()).unwrap()
}

fn text_of(edited: Option<ConfigNode>) -> Option<String> {
    edited.map(|root| root.source().text().to_owned())
}

#[test]
fn an_entry_goes_in_beside_the_comments() {
    for (name, before, after) in [
        ("a.yaml", "", "s:\n  new:\n    k: v\n"),
        ("a.yaml", "# top", "# top\ns:\n  new:\n    k: v\n"),
        ("a.yaml", "s: # none\nt: 1\n", "s: # none\n  new:\n    k: v\nt: 1\n"),
        ("a.yaml", "s: {} # none\n", "s: # none\n  new:\n    k: v\n"),
        ("a.yaml", "s: {a: 1}\n", "s: {a: 1, \"new\": {\"k\": \"v\"}}\n"),
        (
            "a.yaml",
            "s:\r\n    a:\r\n    - 1 # one\r\n\r\n# t\r\nt: 1",
            "s:\r\n    a:\r\n    - 1 # one\r\n    new:\r\n        k: v\r\n\r\n# t\r\nt: 1",
        ),
        ("a.json", "", "{\n  \"s\": {\n    \"new\": {\n      \"k\": \"v\"\n    }\n  }\n}\n"),
        ("a.json", r#"{"s": {"a": 1}}"#, r#"{"s": {"a": 1, "new": {"k": "v"}}}"#),
        (
            "a.json",
            "{\n\t\"s\": {\n\t\t\"a\": 1 // one\n\t}\n}",
            "{\n\t\"s\": {\n\t\t\"a\": 1, // one\n\t\t\"new\": {\n\t\t\t\"k\": \"v\"\n\t\t}\n\t}\n}",
        ),
        ("a.toml", "# top\nx = 1", "# top\nx = 1\n\n[s.new]\nk = \"v\"\n"),
    ] {
        let edited = insert(&parse(name, before), &["s"], "new", json!({"k": "v"}));
        assert_eq!(text_of(edited).as_deref(), Some(after), "{before}");
    }
}

#[test]
fn an_entry_comes_out_and_the_comments_around_it_stay() {
    for (name, before, after) in [
        (
            "a.yaml",
            "s:\n  # a\n  a:\n    k: |\n      x\n\n  # b\n  b: 1\n",
            "s:\n  # a\n\n  # b\n  b: 1\n",
        ),
        ("a.yaml", "s: {b: 1, a: 2} # c\n", "s: {b: 1} # c\n"),
        (
            "a.json",
            "{\"s\": {\n  \"b\": 1, // b\n  \"a\": {}\n}}",
            "{\"s\": {\n  \"b\": 1 // b\n}}",
        ),
        (
            "a.json",
            "{\"s\": {\n  // a\n  \"a\": 1 /* , */,\n  \"b\": 2\n}}",
            "{\"s\": {\n  // a\n   /* , */\n  \"b\": 2\n}}",
        ),
        (
            "a.toml",
            "[s.a]\nk = [\n1]\n# b\n[s.b]\nk = 1\n\n[s.a.env]\nE = 1\n",
            "# b\n[s.b]\nk = 1\n",
        ),
    ] {
        let edited = remove(&parse(name, before), &["s"], "a");
        assert_eq!(text_of(edited).as_deref(), Some(after), "{before}");
    }
}

#[test]
fn an_edit_that_would_change_anything_else_is_refused() {
    let anchored = parse("a.yaml", "s:\n  a: &a {k: v}\n  b: *a\n");
    assert!(remove(&anchored, &["s"], "a").is_none());
    let shared = parse("a.yaml", "s: &s\n  a: 1\nt: *s\n");
    assert!(insert(&shared, &["s"], "new", json!({"k": "v"})).is_none());
    assert!(insert(&parse("a.json", r#"{"s": []}"#), &["s"], "new", json!({"k": "v"})).is_none());
}

#[test]
fn any_text_survives_in_every_format() {
    let awkward =
        ["", "no", "1.0", "-", "---", "a: b", "#", "a,b", "*", "é\n\"\\", "${A}", "a:", "<<x"];
    for name in ["a.yaml", "a.json", "a.toml"] {
        for text in awkward {
            let value = json!({"k": text, "list": [text], "map": {text: text}});
            let root = insert(&parse(name, ""), &["s"], text, value.clone()).expect(text);
            assert_eq!(root.to_json()["s"][text], value);
            assert!(remove(&root, &["s"], text).is_some(), "{name} {text}");
        }
    }
}
