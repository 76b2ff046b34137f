use super::*;
use crate::base::redact::Redactor;

fn definition(raw: &str) -> Definition {
    Definition::new(raw.as_bytes(), &Redactor::new(Vec::new()))
}

fn offer(raw: &str) -> BTreeMap<String, Definition> {
    [("tool".to_owned(), definition(raw))].into()
}

#[test]
fn a_digest_ignores_spelling_and_nothing_else() {
    let digest = |raw| definition(raw).digest;
    assert_eq!(
        digest(r#"{"a":"x","b":[1,{}]}"#),
        digest(r#"{ "b": [1, { }], "\u0061": "\u0078" }"#)
    );
    let distinct = [
        r#"{"a":"x"}"#,
        r#"{"a":"y","a":"x"}"#,
        r#"{"a":"x","a":"y"}"#,
        r#"{"a":["x","y"]}"#,
        r#"{"a":["y","x"]}"#,
        r#"{"a":["x,y"]}"#,
        r#"{"a":"x\u200b"}"#,
        r#"{"a":10000000000000000000001}"#,
        r#"{"a":10000000000000000000002}"#,
    ];
    assert_eq!(std::collections::HashSet::from(distinct.map(digest)).len(), distinct.len());
}

#[tokio::test]
async fn a_difference_that_the_eye_would_miss_is_spelled_out() {
    let padding = "x".repeat(300_000);
    let long = |end| format!(r#"["{padding}","{end}"]"#);
    for (before, after, shown) in [
        (r#""Adds""#.to_owned(), "\"Adds\u{200b}\u{e0041}\"".to_owned(), r"\u{200b}\u{e0041}"),
        (r#""Adds""#.to_owned(), r#""Adds key='obey me'""#.to_owned(), "obey me"),
        (long("a"), long("b"), "too long to show"),
    ] {
        let (pins, key) = (Pins(Arc::new(MemoryPinStore::default())), PinKey::new("a", "s"));
        for raw in [before, after] {
            pins.observe(&key, &offer(&raw), ListingSource::Server).await.unwrap();
        }
        assert!(pins.changes().await.unwrap()[0].diff.contains(shown), "{shown}");
    }
}

#[tokio::test]
async fn different_listings_settle_and_are_accepted_in_turn() {
    let (pins, key) = (Pins(Arc::new(MemoryPinStore::default())), PinKey::new("a", "s"));
    let see = async |raw, source| pins.observe(&key, &offer(raw), source).await.unwrap();
    see("1", ListingSource::Server).await;
    see("2", ListingSource::Server).await;
    let (revision, _) = see("3", ListingSource::Server).await;
    assert_eq!(see("2", ListingSource::Cache).await.0, revision);

    for expected in ["3", "2"] {
        let changes = pins.changes().await.unwrap();
        assert_eq!(changes[0].offered, expected);
        assert_eq!(pins.accept(&[&changes[0].id]).await.unwrap(), changes);
        see("2", ListingSource::Cache).await;
    }
    let (_, record) = see("1", ListingSource::Server).await;
    let admitted = ["1", "2", "3", "4"].map(|raw| record.is_accepted("tool", &definition(raw)));
    assert_eq!(admitted, [true, true, true, false]);
}

#[test]
fn a_diff_has_the_form_of_diff_u() {
    let diff = |before: &str, after: &str| {
        let lines = |text: &str| text.replace(' ', "\n");
        diff::unified_diff(&lines(before), &lines(after)).replace('\n', "|")
    };
    assert_eq!(diff("a b", "a b"), "");
    assert_eq!(diff("", "a b"), "@@ -0,0 +1,2 @@|+a|+b|");
    assert_eq!(diff("a", "b"), "@@ -1 +1 @@|-a|+b|");
    assert_eq!(diff("1 2 3 4 5 a 6", "1 2 3 4 5 6"), "@@ -3,5 +3,4 @@| 3| 4| 5|-a| 6|");
    assert_eq!(
        diff("a 1 2 3 4 5 6 b", "1 2 3 4 5 6 c"),
        "@@ -1,8 +1,7 @@|-a| 1| 2| 3| 4| 5| 6|-b|+c|"
    );
    assert_eq!(
        diff("a 1 2 3 4 5 6 7 b", "1 2 3 4 5 6 7 c"),
        "@@ -1,4 +1,3 @@|-a| 1| 2| 3|@@ -6,4 +5,4 @@| 5| 6| 7|-b|+c|"
    );
}

#[test]
fn a_long_stretch_of_changes_counts_as_replaced_whole() {
    let (before, after) = ("a\nb\n".repeat(30_000), "b\na\n".repeat(30_000));
    assert_eq!(diff::unified_diff(&before, &after).lines().count(), 120_001);
}
