//! Printing: results to stdout, all else to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use mcpool::internal::text::printable;

/// The spaces between a table's columns.
const GAP: usize = 2;
/// The last column is cut to fit a terminal, but not to less than this.
const NARROWEST: usize = 24;

pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// Prints a line to stderr, in one write so that the log cannot interleave with it.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Makes a server's text safe for a terminal. Lines and tabs are kept, and other control characters
/// are not.
pub fn sanitize(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Prints aligned columns under a bold header.
pub fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned()));
    let rows: Vec<_> =
        std::iter::once(header.map(|title| style(title).bold().to_string())).chain(rows).collect();
    let widths: Vec<_> = (0..N - 1)
        .map(|column| {
            rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0) + GAP
        })
        .collect();
    let room = Term::stdout().size_checked().map(|(_, columns)| {
        usize::from(columns).saturating_sub(widths.iter().sum()).max(NARROWEST)
    });
    for row in &rows {
        let padded: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None))
            .collect();
        print((padded + &truncate_str(&row[N - 1], room.unwrap_or(usize::MAX), "…")).trim_end())?;
    }
    Ok(())
}
