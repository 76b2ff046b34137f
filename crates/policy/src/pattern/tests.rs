use super::*;
use crate::budget::Limits;

fn matches_of(pattern: &Pattern, text: &str) -> Result<Vec<Range<usize>>, Exceeded> {
    let mut all = Vec::new();
    pattern.for_each_match(text, &mut |found| {
        all.push(found);
        Ok(())
    })?;
    Ok(all)
}

#[test]
fn classes_and_boundaries_are_ascii_and_all_else_is_unicode() {
    for (source, text, expected) in [
        (r"\bDROP\b", "请DROP表", true),
        (r"\BDROP", "请DROP", false),
        (r"^\d$", "٣", false),
        (r"^\D\W\S$", "٣é\u{a0}", true),
        (r"^[\w-]+$", "a-é", false),
        (r"^[^\d\s]$", "٣", true),
        (r"\s", "\x0b", false),
        (r"(?x) a \s b", "a b", true),
        (r"^\\d$", r"\d", true),
        (r"\<b\>", "<b>", true),
        (r"^.$", "表", true),
        (r"(?i)^é\b", "Éa", true),
        (r"^\pL$", "é", true),
    ] {
        let pattern = Pattern::re2(source).unwrap();
        assert_eq!(pattern.is_match(text), Ok(expected), "{source} on {text}");
        assert_eq!(pattern.scanner.search(text, |it| it.is_match()), Ok(expected), "{source}");
    }
}

#[test]
fn the_scanner_finds_what_the_regex_crate_finds() {
    let pieces =
        ["1", "1111111111111111111111111", "a", "aaaaaaaaaaaaaaaaaaaa", "é", " ", "@b", "\n"];
    let mut seed = 1u32;
    let mut piece = || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        pieces[(seed >> 24) as usize % pieces.len()]
    };
    let texts: Vec<String> = (0..60).map(|length| (0..length).map(|_| piece()).collect()).collect();
    for source in
        [r"[a1]+@b|\d{4}", r"\b\d+\b", r"\ba+1*", r"(?m)^a+|1$", r"(?s)1.*é|a", r"a+?1", r"\B1\b"]
    {
        let both = RedactPattern::new(source).unwrap();
        for pattern in [&both.re2].into_iter().chain(&both.unicode) {
            for text in &texts {
                let expected: Vec<_> = pattern.regex.find_iter(text).map(|it| it.range()).collect();
                assert_eq!(matches_of(pattern, text), Ok(expected), "{source} on {text:?}");
            }
        }
    }
}

#[test]
fn a_pattern_that_reads_past_each_match_does_not_read_the_text_again() {
    let (pattern, text) = (Pattern::re2(r"\w+@x|\d{4}").unwrap(), "1".repeat(200_000));
    let (found, _) = budget::within(&Limits::FULL, || matches_of(&pattern, &text));
    assert_eq!(found.map(|all| all.len()), Ok(50_000));
}
