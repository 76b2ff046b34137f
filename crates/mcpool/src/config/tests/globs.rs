//! Globs and tool filters.

use super::*;

#[test]
fn globs_follow_fnmatch() {
    for (pattern, name, expected) in [
        ("read_*", "read_file", true),
        ("read_*", "Read_file", false),
        ("*", "a/b.c", true),
        ("*_file", "read_file_x", false),
        ("a?c", "aéc", true),
        ("v[0-9]", "v7", true),
        ("v[!0-9]", "v7", false),
        ("v[]a-]", "v]", true),
        ("v[", "v[", true),
        ("get[0]", "get[0]", true),
        ("{a,b}", "a", false),
        ("", "a", false),
    ] {
        assert_eq!(Globs::new(vec![pattern.into()]).matches(name), expected, "{pattern} {name}");
    }
    assert!(!Globs::new(vec!["*a".repeat(40) + "b"]).matches(&"a".repeat(1000)));
}

#[test]
fn globs_agree_with_regular_expressions() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let parts = ["a", "b", "*", "?", "[ab]", "[!a]"];
        let pattern: String = (0..random.usize(..6)).map(|_| parts[random.usize(..6)]).collect();
        let translated = pattern.replace('*', ".*").replace('?', ".").replace('!', "^");
        let expression = regex::Regex::new(&format!("^{translated}$")).unwrap();
        let globs = Globs::new(vec![pattern.clone()]);
        for _ in 0..30 {
            let name: String = (0..random.usize(..7)).map(|_| random.char('a'..='c')).collect();
            assert_eq!(globs.matches(&name), expression.is_match(&name), "{pattern} {name}");
        }
    }
}

#[test]
fn include_overrides_exclude_and_an_empty_one_admits_nothing() {
    let filter = |tools: &str| server_with(&format!("command: x, tools: {tools}")).tools;
    let admitted = |tools: &str| ["a", "b"].map(|name| filter(tools).admits(name));
    assert_eq!(admitted("{}"), [true, true]);
    assert_eq!(admitted("{exclude: a}"), [false, true]);
    assert_eq!(admitted("{include: [a], exclude: [a]}"), [true, false]);
    assert_eq!(admitted("{include: []}"), [false, false]);
    assert_eq!(admitted("[b]"), [false, true]);
    assert_eq!(admitted("[]"), [false, false]);
    let utilities = filter("{prompts: no}");
    assert!(!utilities.is_filtering() && utilities.resources() && !utilities.prompts());
}
