//! Parses JSON with comments and trailing commas, or a fragment of it without the outer braces.

use std::ops::Range;
use std::sync::Arc;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};

use super::{
    ConfigNode, MAX_DEPTH, MAX_VALUES, NodeValue, ScalarKind, SourceText, too_deep, too_many_values,
};
use crate::config::syntax::diagnostic::Diagnostic;

pub(super) fn parse(source: &Arc<SourceText>) -> Result<ConfigNode, Diagnostic> {
    // JSON5's escapes would silently turn `C:\Users` into `C:Users`.
    let options = ScannerOptions { allow_extended_string_escapes: false, ..Default::default() };
    let scanner = Scanner::new(source.text(), &options);
    let mut parser = Parser { source, scanner, token: None, span: 0..0, values: 0 };
    parser.advance()?;
    let root = match parser.token {
        None => return Ok(ConfigNode::new(source, 0..0, NodeValue::Null)),
        Some(Token::String(_)) => {
            ConfigNode::new(source, 0..source.text().len(), parser.map(None, 0)?)
        }
        Some(_) => parser.value(0)?,
    };
    if parser.token == Some(Token::Comma) {
        parser.advance()?;
    }
    match parser.token {
        None => Ok(root),
        Some(_) => {
            Err(parser.syntax_error("text after the end of the JSON", "look for one `}` too many"))
        }
    }
}

/// Builds the tree straight from tokens, so that the limits apply before memory is spent.
struct Parser<'a> {
    source: &'a Arc<SourceText>,
    scanner: Scanner<'a>,
    token: Option<Token<'a>>,
    span: Range<usize>,
    values: usize,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<(), Diagnostic> {
        loop {
            self.token = self.scanner.scan().map_err(|error| {
                let offset = error.range().start;
                let help = match self.source.text().get(offset..).and_then(|it| it.chars().next()) {
                    Some('\\') => r"write each backslash twice, as in C:\\Users",
                    Some('“' | '”' | '„' | '‘' | '’') => {
                        "replace curly quotes with straight ones"
                    }
                    Some('#') => "a comment in JSON starts with //",
                    _ => "put text in double quotes, and close each quote on its line",
                };
                let cause = error.kind().to_string().to_lowercase();
                Diagnostic::error(format!("invalid JSON: {cause}"))
                    .at(self.source, offset)
                    .help(help)
            })?;
            match self.token {
                Some(Token::CommentLine(_) | Token::CommentBlock(_)) => {}
                Some(_) => {
                    self.span = self.scanner.token_start()..self.scanner.token_end();
                    return Ok(());
                }
                None => return Ok(()),
            }
        }
    }

    fn value(&mut self, depth: usize) -> Result<ConfigNode, Diagnostic> {
        let start = self.span.start;
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(too_many_values(self.source, start));
        }
        if depth > MAX_DEPTH {
            return Err(too_deep(self.source, start));
        }
        let value = match &self.token {
            Some(Token::Null) => NodeValue::Null,
            Some(Token::Boolean(flag)) => {
                NodeValue::Scalar(ScalarKind::Bool, flag.to_string().into())
            }
            Some(Token::Number(text)) => NodeValue::Scalar(ScalarKind::Number, (*text).into()),
            Some(Token::String(text)) => NodeValue::Scalar(ScalarKind::Text, (**text).into()),
            Some(Token::OpenBrace) => {
                self.advance()?;
                self.map(Some(Token::CloseBrace), depth)?
            }
            Some(Token::OpenBracket) => {
                self.advance()?;
                self.list(depth)?
            }
            _ => return Err(self.syntax_error("expected a value", "put text in double quotes")),
        };
        let node = ConfigNode::new(self.source, start..self.span.end, value);
        self.advance()?;
        Ok(node)
    }

    fn map(&mut self, close: Option<Token<'a>>, depth: usize) -> Result<NodeValue, Diagnostic> {
        let mut entries = Vec::new();
        while self.token != close {
            let name: &str = match &self.token {
                Some(Token::String(name)) => name,
                Some(Token::Word(name)) => name,
                _ => {
                    return Err(
                        self.syntax_error("expected a key", "look for a stray comma or bracket")
                    );
                }
            };
            let name = NodeValue::Scalar(ScalarKind::Text, name.into());
            let key = ConfigNode::new(self.source, self.span.clone(), name);
            self.advance()?;
            if self.token != Some(Token::Colon) {
                return Err(
                    self.syntax_error("expected `:`", "put a colon between a key and its value")
                );
            }
            self.advance()?;
            entries.push((key, self.value(depth + 1)?));
            self.separator(&close)?;
        }
        Ok(NodeValue::Map(entries.into()))
    }

    fn list(&mut self, depth: usize) -> Result<NodeValue, Diagnostic> {
        let close = Some(Token::CloseBracket);
        let mut items = Vec::new();
        while self.token != close {
            items.push(self.value(depth + 1)?);
            self.separator(&close)?;
        }
        Ok(NodeValue::List(items.into()))
    }

    fn separator(&mut self, close: &Option<Token<'a>>) -> Result<(), Diagnostic> {
        match &self.token {
            Some(Token::Comma) => self.advance(),
            token if token == close => Ok(()),
            Some(Token::CloseBrace | Token::CloseBracket) => {
                Err(self.syntax_error("this bracket closes nothing", "match each `{` and `[`"))
            }
            _ => Err(self.syntax_error("expected a comma", "add one after the value before this")),
        }
    }

    fn syntax_error(&self, cause: &str, help: &str) -> Diagnostic {
        let (cause, help) = match self.token {
            None => ("the text ends too early", "close each `{` and `[`"),
            Some(_) => (cause, help),
        };
        Diagnostic::error(format!("invalid JSON: {cause}"))
            .at(self.source, self.span.start)
            .help(help)
    }
}
