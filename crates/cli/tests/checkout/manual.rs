//! Checks the configs and links of the README and the manual. `src/commands/tests.rs` checks their
//! command lines.

use std::path::Path;

use mcpool::{Config, Limits};
use mcpool_testkit::Home;
use mcpool_testkit::manual::{Page, checkout};
use serde_json::Value;

#[tokio::test]
async fn every_config_passes_the_check() {
    let mut checked = 0;
    for page in Page::all() {
        for config in page.blocks("yaml") {
            let variables = config.split("${").skip(1).filter_map(|rest| rest.split('}').next());
            let home = Home::new(env!("CARGO_BIN_EXE_mcpool"), config);
            let home = variables.fold(home, |home, name| home.with_env(name, &"x".repeat(32)));
            let output = home.run(&["config", "check", "--json"]).await;
            assert_eq!(output.code, Some(0), "{}:\n{config}\n{output:?}", page.name);
            // Rules are shown without their servers.
            let is_fine = |warning: &Value| {
                !config.contains("mcp_servers") && warning.to_string().contains("match")
            };
            let report = output.json();
            assert!(report["warnings"].as_array().unwrap().iter().all(is_fine), "{report}");
            checked += 1;
        }
    }
    assert!(checked > 20, "only {checked} were found");
}

#[test]
fn the_limits_shown_are_all_the_defaults() {
    let page = Page::named("docs/reference/limits.md");
    let shown = page.blocks("yaml")[0];
    assert_eq!(Config::parse(shown).unwrap().limits(), &Limits::default());
    for key in Config::default().show()["limits"].as_object().unwrap().keys() {
        assert!(shown.contains(key), "{key}");
    }
}

#[test]
fn every_key_is_documented() {
    fn keys<'a>(schema: &'a Value, found: &mut Vec<&'a str>) {
        let own = schema["properties"].as_object().into_iter().flatten();
        found.extend(own.map(|(key, _)| key.as_str()));
        let inner = schema.as_object().into_iter().flat_map(|map| map.values());
        inner.chain(schema.as_array().into_iter().flatten()).for_each(|inner| keys(inner, found));
    }
    let (schema, mut all) = (Config::schema(), Vec::new());
    keys(&schema, &mut all);
    assert!(all.contains(&"strikes"), "{all:?}");
    let code = Page::all()
        .into_iter()
        .map(|page| page.spans().join(" ") + " " + &page.blocks("yaml").concat());
    let code = code.collect::<Vec<_>>().join(" ");
    let is_apart = |letter: char| !(letter.is_alphanumeric() || "_$".contains(letter));
    all.retain(|key| !code.split(is_apart).any(|word| word == *key));
    assert_eq!(all, [""; 0]);
}

#[test]
fn every_rust_block_is_a_doctest() {
    let doctests = Page::named("examples/docs.rs").text;
    for page in Page::all().iter().filter(|page| !page.blocks("rust").is_empty()) {
        assert!(doctests.contains(&format!("\"../{}\"", page.name)), "{}", page.name);
    }
}

/// As a forge makes them from headings.
fn anchors(page: &Page) -> Vec<String> {
    let anchor = |heading: &str| {
        let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        anchor
    };
    page.prose().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let (mut dead, mut followed) = (Vec::new(), 0);
    for page in Page::all() {
        let prose = page.prose();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.name);
            let target =
                if file.is_empty() { own.into() } else { own.parent().unwrap().join(file) };
            let has_anchor =
                || anchors(&Page::named(target.to_str().unwrap())).iter().any(|it| it == anchor);
            if !(checkout().join(&target).exists() && (anchor.is_empty() || has_anchor())) {
                dead.push(format!("{}: {link}", page.name));
            }
            followed += 1;
        }
    }
    assert_eq!(dead, [""; 0]);
    assert!(followed > 50, "only {followed} were found");
}

#[test]
fn the_index_lists_every_page() {
    let index = Page::named("docs/README.md").text;
    let pages = Page::all();
    let names = pages.iter().filter_map(|page| page.name.strip_prefix("docs/"));
    for name in names.filter(|name| *name != "README.md") {
        assert!(index.contains(&format!("]({name})")), "docs/README.md lacks {name}");
    }
}
