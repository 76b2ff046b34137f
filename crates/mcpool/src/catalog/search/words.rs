//! Splits prose and identifiers into the terms that search compares.

use std::sync::LazyLock;

use super::unspaced::Script;

/// English words that say nothing about a tool.
const STOP_WORDS: &[&str] = &[
    "a", "am", "an", "and", "any", "are", "as", "at", "be", "by", "can", "did", "do", "does",
    "for", "from", "how", "i", "if", "in", "into", "is", "it", "its", "me", "my", "of", "on", "or",
    "s", "some", "that", "the", "these", "this", "to", "was", "what", "when", "which", "will",
    "with", "you", "your",
];

/// Words that people and the authors of tools use for one another. A Chinese or Japanese word
/// here has two characters, as a term does.
const SYNONYMS: &[&str] = &[
    "create make new add 创建 新建 添加 作成 追加",
    "delete remove erase forget 删除 移除 削除",
    "update edit modify change 更新 修改 编辑 編集 変更",
    "get read retrieve fetch load download 获取 读取 下载 取得",
    "list show enumerate 列出 列表 显示 一覧 表示",
    "search find look query 搜索 查找 查询 検索",
    "write save store 写入 保存",
    "run execute evaluate 运行 执行 実行",
    "start begin launch 开始 启动 開始 起動",
    "stop end cancel 停止 取消 終了",
    "multiple several many batch",
    "directory folder dir 目录",
    "repository repo",
    "issue bug ticket",
    "log history",
    "image picture photo 图片 图像 照片 画像 写真",
    "spreadsheet workbook",
    "sheet worksheet",
    "database db",
    "email mail",
    "user person people member",
    "url link website web",
    "memory remember recall",
];

/// The longest run of characters that counts as a word. Longer runs are digests and encoded data.
const WORD_BYTES: usize = 40;

pub(super) fn terms(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .flat_map(by_script)
        .filter(|word| word.len() <= WORD_BYTES)
        .map(|word| word.chars().map(narrow).flat_map(char::to_lowercase).collect::<String>())
        .filter(|word| STOP_WORDS.binary_search(&word.as_str()).is_err())
        .map(stem)
}

/// The other terms that may mean the same as `term`.
pub(super) fn synonyms(term: &str) -> impl Iterator<Item = &'static str> {
    static GROUPS: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
        SYNONYMS.iter().map(|group| group.split(' ').map(|it| stem(it.into())).collect()).collect()
    });
    let group = GROUPS.iter().find(|group| group.iter().any(|member| member == term));
    group.into_iter().flatten().map(String::as_str).filter(move |member| *member != term)
}

/// The words of a name, with spaces between them: `get HTTP Status`.
#[cfg(feature = "semantic-search")]
pub(super) fn spaced(name: &str) -> String {
    name.split(|c: char| !c.is_alphanumeric())
        .flat_map(words)
        .take(64)
        .collect::<Vec<_>>()
        .join(" ")
}

/// The terms of a run of letters, each stretch of it by the rules of its script.
fn by_script(mut run: &str) -> impl Iterator<Item = &str> {
    let stretches = std::iter::from_fn(move || {
        let script = Script::of(run.chars().next()?);
        let stretch;
        (stretch, run) = run.split_at(run.find(|it| Script::of(it) != script).unwrap_or(run.len()));
        Some((script, stretch))
    });
    stretches.flat_map(|(script, stretch)| {
        let spaced = script.is_none().then(|| parts(stretch)).into_iter().flatten();
        spaced.chain(script.into_iter().flat_map(move |script| script.terms(stretch)))
    })
}

/// The words of `getHTTPStatus`, and the whole too, since `GitHub` is also written `github`.
fn parts(run: &str) -> impl Iterator<Item = &str> {
    std::iter::once(run).chain(words(run).filter(move |word| word.len() < run.len()))
}

fn words(run: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    run.char_indices().filter_map(move |(at, letter)| {
        let end = at + letter.len_utf8();
        ends_word(letter, &run[end..]).then(|| &run[std::mem::replace(&mut start, end)..end])
    })
}

fn ends_word(last: char, rest: &str) -> bool {
    let mut ahead = rest.chars();
    let Some(next) = ahead.next() else { return true };
    // `URLs` is one word, `HTTPStatus` two.
    let starts_word = ahead.next().is_some_and(char::is_lowercase) && ahead.next().is_some();
    next.is_uppercase() && (!last.is_uppercase() || starts_word)
}

/// The ASCII letter or digit for a full-width one, as in `ＰＤＦ`.
fn narrow(letter: char) -> char {
    let is_wide = matches!(letter, '\u{ff01}'..='\u{ff5e}');
    char::from_u32(u32::from(letter).wrapping_sub(0xfee0)).filter(|_| is_wide).unwrap_or(letter)
}

/// Joins the inflections of an English word: `create`, `creates`, `created` and `creating`.
fn stem(mut word: String) -> String {
    let strip = |word: &mut String, ending: &str| {
        let rest = word
            .strip_suffix(ending)
            .filter(|rest| rest.len() >= 3 && rest.contains(['a', 'e', 'i', 'o', 'u', 'y']));
        rest.map(str::len).map(|length| word.truncate(length)).is_some()
    };
    if !["ss", "us", "is"].iter().any(|ending| word.ends_with(ending)) {
        strip(&mut word, "s");
    }
    if strip(&mut word, "ing") || strip(&mut word, "ed") {
        if let [_, _, .., before, last] = word.as_bytes()
            && before == last
            && b"bgmnpt".contains(last)
        {
            word.pop();
        }
    } else {
        strip(&mut word, "e");
    }
    if strip(&mut word, "y") {
        word.push('i');
    }
    word
}
