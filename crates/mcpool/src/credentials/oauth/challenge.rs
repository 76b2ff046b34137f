//! Reading the OAuth parameters of a `WWW-Authenticate` header (RFC 6750, RFC 9728).

/// The OAuth parameters of a `WWW-Authenticate` header.
#[derive(Debug, Default, PartialEq)]
pub(in crate::credentials) struct Challenge {
    /// The scopes that the request needs, separated by spaces.
    pub scope: Option<String>,
    /// Whether the error is `insufficient_scope`.
    pub is_insufficient_scope: bool,
    /// Each `resource_metadata` parameter: where the protected resource metadata is. Unvalidated.
    pub metadata_urls: Vec<String>,
}

impl Challenge {
    /// Reads the parameters of all schemes in the header alike, and skips what is malformed.
    pub fn parse(header: &str) -> Self {
        let mut rest = header;
        let params: Vec<_> = std::iter::from_fn(|| next_param(&mut rest)).collect();
        let values = |wanted: &'static str| {
            params.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| value)
        };
        // Without a `scope`, a nonstandard name such as `required_scope` counts.
        let nonstandard = || params.iter().find(|(name, _)| name.ends_with("scope"));
        let scope = values("scope").next().or_else(|| nonstandard().map(|(_, value)| value));
        Self {
            scope: scope.filter(|scope| !scope.trim().is_empty()).cloned(),
            is_insufficient_scope: values("error")
                .next()
                .is_some_and(|it| it == "insufficient_scope"),
            metadata_urls: values("resource_metadata").cloned().collect(),
        }
    }
}

/// Takes the next `name=value` or `name="value"` off `rest`. The name is in lower case.
fn next_param(rest: &mut &str) -> Option<(String, String)> {
    let is_separator = |letter: char| letter.is_whitespace() || matches!(letter, ',' | ';');
    let (before, after) = rest.split_once('=')?;
    let name = before.trim_end().rsplit(|it| is_separator(it) || it == '"').next()?;
    let (name, after) = (name.to_ascii_lowercase(), after.trim_start());
    let Some(quoted) = after.strip_prefix('"') else {
        let (value, tail) = after.split_once(is_separator).unwrap_or((after, ""));
        *rest = tail;
        return Some((name, value.to_owned()));
    };
    let (mut letters, mut value) = (quoted.chars(), String::new());
    loop {
        match letters.next()? {
            '"' => break,
            '\\' => value.push(letters.next()?),
            letter => value.push(letter),
        }
    }
    *rest = letters.as_str();
    Some((name, value))
}

#[cfg(test)]
mod tests {
    use super::Challenge;

    #[test]
    fn parameters_are_read_however_they_are_quoted_and_separated() {
        for header in [
            r#"Bearer error="insufficient_scope", scope="a", resource_metadata="/m?x=1""#,
            r#"Basic realm="scope=\"b\"", Bearer Scope = a;ERROR=insufficient_scope resource_metadata=/m?x=1"#,
            r#"Negotiate abc==, Bearer resource_metadata="/m?x=1"required_scope="a",error=insufficient_scope"#,
        ] {
            let expected = Challenge {
                scope: Some("a".to_owned()),
                is_insufficient_scope: true,
                metadata_urls: vec!["/m?x=1".to_owned()],
            };
            assert_eq!(Challenge::parse(header), expected, "{header}");
        }
        for header in ["", "Bearer", "=", r#"Bearer scope=" ""#, r#"Bearer scope="a\"#] {
            assert_eq!(Challenge::parse(header), Challenge::default(), "{header}");
        }
    }
}
