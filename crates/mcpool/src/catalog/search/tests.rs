use serde_json::{Value, json};

use super::index::Index;
use super::words::terms;

#[test]
fn identifiers_and_prose_yield_the_same_terms() {
    for (query, text) in [
        ("http status", "getHTTPStatus"),
        ("creating directories", "create_directory"),
        ("the committed changes", "commit-change"),
        ("github url", "GitHub URLs"),
        ("天气", "查询天气预报"),
    ] {
        let known: Vec<String> = terms(text).collect();
        let missing = terms(query).filter(|term| !known.contains(term) && term != query);
        assert_eq!(missing.collect::<Vec<_>>(), [""; 0], "{known:?}");
    }
    assert_eq!(terms("what is it, to you?").count(), 0);
}

#[test]
fn names_outrank_descriptions_and_those_parameters() {
    let tools = [
        json!({ "name": "a", "inputSchema": { "properties": { "invoiceId": {} } } }),
        json!({ "name": "b", "description": "Sends invoices." }),
        json!({ "name": "get_invoice" }),
        json!({ "name": "unrelated", "description": 7, "inputSchema": [] }),
    ];
    let index = Index::new(tools.into_iter().map(|tool| ("shop", tool)));
    assert_eq!(index.search("invoice", 5, |_| true), [2, 1, 0]);
    assert_eq!(index.search("invoice", 2, |tool| tool != 2), [1, 0]);
    assert_eq!(index.search("weather", 5, |_| true), [0; 0]);
    assert_eq!(Index::new(std::iter::empty::<(&str, Value)>()).search("a", 5, |_| true), [0; 0]);
}
