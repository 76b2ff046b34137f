//! The unified diff between a pinned definition and an offered one.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};

/// The unchanged lines shown on each side of a change.
const CONTEXT_LINES: u32 = 3;
/// The most lines to compare, between the first and the last change. The time can grow with the
/// square of this number and a server chooses the text, so more lines count as replaced whole.
const MAX_COMPARED_LINES: usize = 20_000;

/// Compares two texts line by line. The result has no file header, and is empty if they are equal.
///
/// imara-diff's own printer is not used: its hunk headers differ from those of `diff -u`.
pub(super) fn unified_diff(before: &str, after: &str) -> String {
    let input = InternedInput::new(before, after);
    let mut diff = String::new();
    let print = |diff: &mut String, sign: char, lines: &[Token], range: Range<u32>| {
        for line in &lines[range.start as usize..range.end as usize] {
            diff.push(sign);
            diff.extend([input.interner[*line].trim_end_matches('\n'), "\n"]);
        }
    };
    let is_near = |a: &Hunk, b: &Hunk| b.before.start - a.before.end <= 2 * CONTEXT_LINES;
    for group in changes(&input).chunk_by(is_near) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let lead = first.before.start.min(CONTEXT_LINES);
        let trail = (input.before.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let old = first.before.start - lead..last.before.end + trail;
        let new = first.after.start - lead..last.after.end + trail;
        diff += &format!("@@ -{} +{} @@\n", header_range(&old), header_range(&new));
        let mut printed = old.start;
        for change in group {
            print(&mut diff, ' ', &input.before, printed..change.before.start);
            print(&mut diff, '-', &input.before, change.before.clone());
            print(&mut diff, '+', &input.after, change.after.clone());
            printed = change.before.end;
        }
        print(&mut diff, ' ', &input.before, printed..old.end);
    }
    diff
}

/// The ranges of lines that differ, in order.
fn changes(input: &InternedInput<&str>) -> Vec<Hunk> {
    let (before, after) = (&input.before, &input.after);
    let is_same = |(a, b): &(&Token, &Token)| a == b;
    let start = before.iter().zip(after).take_while(is_same).count();
    let tail = before[start..].iter().rev().zip(after[start..].iter().rev());
    let tail = tail.take_while(is_same).count();
    if before.len() + after.len() - 2 * (start + tail) > MAX_COMPARED_LINES {
        let middle = |lines: &[Token]| start as u32..(lines.len() - tail) as u32;
        return vec![Hunk { before: middle(before), after: middle(after) }];
    }
    Diff::compute(Algorithm::Myers, input).hunks().collect()
}

/// A range of lines as a hunk header gives it. An empty range is named by the line before it.
fn header_range(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}
