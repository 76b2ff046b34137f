//! Examples and seeded properties, checked against `serde_json` as an independent parser.

mod framing;
mod headers;
mod messages;

use fastrand::Rng;

const STRINGS: &[&str] =
    &["", "id", "é😀", r#"\"id\":7,"#, r"\\", r"\n\u0041", "}{][", r"\ud83d\ude00"];
const SCALARS: &[&str] = &["0", "-1.50", "1e2", "123456789012345678901234567890", "true", "null"];

/// Random JSON text.
fn value(rng: &mut Rng, depth: usize) -> String {
    let string = |rng: &mut Rng| {
        let padding = "x".repeat(if rng.u8(..8) == 0 { rng.usize(..200) } else { 0 });
        format!("\"{padding}{}\"", rng.choice(STRINGS).unwrap())
    };
    match rng.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => string(rng),
        1 => rng.choice(SCALARS).unwrap().to_string(),
        2 => {
            let items: Vec<_> = (0..rng.usize(..4)).map(|_| value(rng, depth - 1)).collect();
            format!("[{}]", items.join(", "))
        }
        _ => {
            let member = |rng: &mut Rng| format!("{}:{}", string(rng), value(rng, depth - 1));
            let items: Vec<_> = (0..rng.usize(..4)).map(|_| member(rng)).collect();
            format!("{{{}}}", items.join(","))
        }
    }
}

fn reply(rng: &mut Rng, id: usize) -> String {
    format!(r#"{{"result":{{"x":{}}},"jsonrpc":"2.0","id":{id}}}"#, value(rng, 4))
}

fn text(frame: crate::Frame) -> String {
    String::from_utf8(frame.into_bytes().to_vec()).unwrap()
}
