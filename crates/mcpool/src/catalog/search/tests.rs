use serde_json::{Value, json};

use super::index::Index;
use super::ranking::best;
use super::words::terms;

#[test]
fn identifiers_and_prose_yield_the_same_terms() {
    for (query, text) in [
        ("http status", "getHTTPStatus"),
        ("creating directories", "create_directory"),
        ("the committed changes", "commit-change"),
        ("github url", "GitHub URLs"),
        ("天气", "查询天气预报"),
        ("サーバー", "サーバを再起動する"),
        ("ＰＤＦ github", "把GitHub仓库导出为PDF文件"),
    ] {
        let known: Vec<String> = terms(text).collect();
        let missing = terms(query).filter(|term| !known.contains(term));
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
    assert_eq!(best(&index.scores("invoice"), 5, |_| true), [2, 1, 0]);
    assert_eq!(best(&index.scores("invoice"), 2, |tool| tool != 2), [1, 0]);
    assert_eq!(best(&index.scores("weather"), 5, |_| true), [0; 0]);
    assert_eq!(Index::new(std::iter::empty::<(&str, Value)>()).scores("a"), [0.0; 0]);
}

#[test]
fn chinese_and_japanese_words_outrank_their_scattered_characters() {
    let descriptions = [
        "查看今天的空气质量",
        "查询城市的天气预报",
        "ルールとメモを表示します",
        "宛先にメールを送信します",
        "删除一个订单",
        "创建一个订单",
    ];
    let index = Index::new(descriptions.into_iter().map(|it| ("s", json!({ "description": it }))));
    for (query, expected) in
        [("请帮我看天气", 1), ("メールを送りたい", 3), ("新建订单", 5), ("remove", 4)]
    {
        assert_eq!(best(&index.scores(query), 1, |_| true), [expected], "{query}");
    }
    assert_eq!(terms("的 を").count(), 0);
}
