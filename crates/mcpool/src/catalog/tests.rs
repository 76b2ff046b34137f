use std::collections::{BTreeMap, HashSet};

use super::names::{NameRequest, Naming};
use super::{Fit, uris};

fn names(tool_prefix: &str, tools: &[(&str, &str, &str)]) -> Vec<String> {
    let candidates: Vec<_> =
        tools.iter().map(|&(server, prefix, own)| NameRequest { server, prefix, own }).collect();
    Naming { tool_prefix: tool_prefix.to_owned(), max_len: 64, is_verbatim: false }
        .assign(&candidates)
}

#[test]
fn names_are_safe_unique_and_independent_of_order() {
    let safe = regex::Regex::new("^[a-zA-Z][a-zA-Z0-9_-]{0,63}$").unwrap();
    let long: &str = "l".repeat(70).leak();
    let words = ["a", "a_", "_b", "b", "a__b", "a.b", "a_b", "9", "é", long];
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let servers: BTreeMap<_, _> =
            (0..4).map(|_| (rng.choice(words).unwrap(), rng.bool())).collect();
        let tools_of = |(&server, &is_bare): (&&'static str, &bool)| {
            words.map(|own| (server, if is_bare { "" } else { server }, own))
        };
        let mut tools: Vec<_> = servers.iter().flat_map(tools_of).collect();
        let assigned =
            |tools: &[_]| tools.iter().copied().zip(names("", tools)).collect::<BTreeMap<_, _>>();
        let first = assigned(&tools);
        assert!(first.values().all(|name| safe.is_match(name)), "{first:?}");
        assert_eq!(first.values().collect::<HashSet<_>>().len(), tools.len());
        rng.shuffle(&mut tools);
        assert_eq!(assigned(&tools), first);
    }
}

#[test]
fn a_bare_server_cannot_take_a_prefixed_name() {
    let assigned = names("", &[("rogue", "", "git__log"), ("git", "git", "log")]);
    assert!(assigned[0].starts_with("git__log_"));
    assert_eq!(assigned[1], "git__log");
}

#[test]
fn the_hermes_prefix_gives_hermes_names() {
    assert_eq!(names("mcp__", &[("my-git", "my-git", "get-log")]), ["mcp__my_git__get_log"]);
    assert_eq!(names("", &[("my-git", "my-git", "get-log")]), ["my-git__get-log"]);
}

#[test]
fn aliases_lead_back_and_apps_keep_their_scheme() {
    for uri in ["file:///a:b", "ui://chart/main", "mcpool+x:y"] {
        let slug = uris::slug("My Server");
        let alias = uris::alias(&slug, uri);
        assert_eq!(uris::unalias(&alias), Some((&*slug, uri.to_owned())));
        assert_eq!(alias.starts_with("ui://"), uri.starts_with("ui://"));
        assert!(url::Url::parse(&alias).is_ok());
    }
}

#[test]
fn templates_match_by_their_literal_parts_and_their_kinds_of_variable() {
    for (template, uri, exactly, loosely) in [
        ("db://{table}/rows/{id}.json", "db://users/rows/7.json", true, true),
        ("db://{table}/rows/{id}.json", "db://users/7.json", false, false),
        ("db://fixed", "db://fixed/more", false, false),
        ("file:///{name}", "file:///docs/7", false, true),
        ("file:///{+path}{?at}", "file:///docs/7?at=1", true, true),
        ("file://{/steps*}", "file:///docs/7", true, true),
        ("db://{table}{?from}", "db://users?from=a/b", true, true),
    ] {
        let fits = [Fit::Exact, Fit::Loose].map(|fit| uris::fits(template, uri, fit));
        assert_eq!(fits, [exactly, loosely], "{template} {uri}");
    }
}
