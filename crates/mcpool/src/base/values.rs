//! The limit on JSON that is parsed into a tree, which can take a hundred times the text's memory.

/// The most values that are parsed of one text. Each takes up to 300 bytes.
pub(crate) const MAX_PARSED_VALUES: usize = 200_000;

/// Whether this JSON has more than [`MAX_PARSED_VALUES`] values. It builds nothing.
pub(crate) fn has_too_many_values(raw: &[u8]) -> bool {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let starts_value = |byte: &&u8| {
        match **byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' => return !is_in_string,
            _ => {}
        }
        false
    };
    // The first count is fast, and settles it for a long text or an image.
    memchr::memchr3_iter(b',', b'[', b'{', raw).nth(MAX_PARSED_VALUES).is_some()
        && raw.iter().filter(starts_value).nth(MAX_PARSED_VALUES).is_some()
}
