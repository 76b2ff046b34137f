//! The texts of a tool that the model reads.

use mcpool_wire::json;

use crate::catalog::search::words::spaced;
use crate::catalog::{ModelTool, ToolTarget};

/// How much of a text is kept. A model reads no further, and an endpoint may refuse more.
const TEXT_BYTES: usize = 1000;

/// As much of a text as the model gets.
pub(super) fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(TEXT_BYTES)]
}

/// The tool's name with its server's, and its name with its description. The first keeps a long
/// description, or one in another language, from drowning what the name says.
pub(super) fn of(tool: &ModelTool) -> [String; 2] {
    let (server, name) = match &tool.target {
        ToolTarget::Tool { server, tool } => (&**server, &**tool),
        ToolTarget::Utility { server, utility } => (&**server, utility.name()),
        _ => ("", &*tool.name),
    };
    let description = match &tool.entry {
        Some(entry) => {
            ["description", "title"].iter().find_map(|key| json::get_text(&entry.item.raw, key))
        }
        None => Some(tool.spec().description.into()),
    };
    let description = description.unwrap_or_default();
    let description: Vec<_> = description.split_whitespace().take(TEXT_BYTES).collect();
    let (server, name) = (spaced(server), spaced(name));
    let texts = [format!("{server} {name}"), format!("{name}: {}", description.join(" "))];
    texts.map(|text| start(&text).to_owned())
}
