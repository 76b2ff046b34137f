//! The readings of a regular expression.
//!
//! In RE2, whose syntax CEL has, `\b`, `\d`, `\s` and `\w` know only ASCII. In Rust's syntax they
//! know all of Unicode. Rust's switch for that would also change `.` and case folding, so each is
//! replaced on its own.

use std::convert::Infallible;

use regex_syntax::ast::{self, AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem, Span};

/// One expression, written in Rust's syntax in several ways.
pub(super) struct Readings {
    /// With the meaning that it has in RE2.
    pub re2: String,
    /// With Unicode classes and without word boundaries, so it matches at least what Rust's does.
    pub without_boundaries: String,
    /// Whether it has `^`, `$`, `\A` or `\z`.
    pub has_anchor: bool,
    /// Whether it has `\<` or `\>`, which are word boundaries in Rust and literals in RE2.
    pub has_angle: bool,
}

impl Readings {
    pub fn of(source: &str) -> Result<Self, String> {
        let tree = ast::parse::Parser::new().parse(source).map_err(|it| it.kind().to_string())?;
        let Ok(found) = ast::visit(&tree, Finder { source, ..Finder::default() });
        let boundaries = found.boundaries.iter().map(|span| (span, "(?:)"));
        Ok(Self {
            re2: splice(source, found.in_re2.iter().map(|(span, text)| (span, &**text))),
            without_boundaries: splice(source, boundaries),
            has_anchor: found.has_anchor,
            has_angle: found.has_angle,
        })
    }
}

fn splice<'a>(source: &str, changes: impl Iterator<Item = (&'a Span, &'a str)>) -> String {
    let (mut spliced, mut at) = (String::new(), 0);
    for (span, text) in changes {
        spliced.extend([&source[at..span.start.offset], text]);
        at = span.end.offset;
    }
    spliced + &source[at..]
}

/// Finds the parts whose meaning depends on the reading, from left to right.
#[derive(Default)]
struct Finder<'s> {
    source: &'s str,
    in_re2: Vec<(Span, String)>,
    boundaries: Vec<Span>,
    has_anchor: bool,
    has_angle: bool,
}

impl Finder<'_> {
    fn add_class(&mut self, class: &ClassPerl) {
        let members = match class.kind {
            ClassPerlKind::Digit => "0-9",
            ClassPerlKind::Space => r"\t\n\f\r\x20",
            ClassPerlKind::Word => "0-9A-Za-z_",
        };
        let negation = if class.negated { "^" } else { "" };
        self.in_re2.push((class.span, format!("[{negation}{members}]")));
    }

    fn add_assertion(&mut self, span: Span, kind: &AssertionKind) {
        use AssertionKind::*;
        let written = &self.source[span.start.offset..span.end.offset];
        let in_re2 = match kind {
            StartLine | EndLine | StartText | EndText => {
                self.has_anchor = true;
                return;
            }
            WordBoundaryStartAngle | WordBoundaryEndAngle => {
                self.has_angle = true;
                written[1..].to_owned()
            }
            _ => format!("(?-u:{written})"),
        };
        self.in_re2.push((span, in_re2));
        self.boundaries.push(span);
    }
}

impl ast::Visitor for Finder<'_> {
    type Output = Self;
    type Err = Infallible;

    fn finish(self) -> Result<Self, Infallible> {
        Ok(self)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        match node {
            Ast::ClassPerl(class) => self.add_class(class),
            Ast::Assertion(assertion) => self.add_assertion(assertion.span, &assertion.kind),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        if let ClassSetItem::Perl(class) = item {
            self.add_class(class);
        }
        Ok(())
    }
}
