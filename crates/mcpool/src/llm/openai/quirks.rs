//! How endpoints depart from Chat Completions. Each item says who does it.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::Value;

/// The member of a `tool_use` block's `_meta` that has the call's `extra_content`.
const EXTRA_CONTENT_KEY: &str = "mcpool/extraContent";
const REMEMBERED_CALLS: usize = 256;

/// Changes a request that was refused with the text `error`. Returns whether there was something to
/// change. OpenAI's reasoning models refuse `max_tokens`, `stop` and most values of `temperature`.
pub(super) fn correct(request: &mut Value, error: &str) -> bool {
    let Some(members) = request.as_object_mut() else { return false };
    let words: Vec<_> = error.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
    let is_named = |name: &&str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
    let mut named = ["max_tokens", "temperature", "stop"].into_iter().filter(is_named);
    match named.find_map(|name| members.remove_entry(name)) {
        Some((name, cap)) if name == "max_tokens" => {
            drop(members.insert("max_completion_tokens".into(), cap))
        }
        Some(_) => {}
        None => return false,
    }
    true
}

/// The `extra_content` of the model's latest tool calls. Gemini puts a thought signature there, and
/// refuses the next turn without it. It goes to the server in the block's `_meta`, and is also
/// remembered, for servers that rebuild the block.
#[derive(Default)]
pub(super) struct ExtraContent(Mutex<VecDeque<(u64, Value)>>);

impl ExtraContent {
    /// Keeps `extra` with the `tool_use` block that stands for its call.
    pub fn attach(&self, block: &mut Value, extra: &Value) {
        if !extra.is_null() {
            let mut known = self.0.lock();
            known.truncate(REMEMBERED_CALLS - 1);
            known.push_front((call_hash(block), extra.clone()));
            block["_meta"][EXTRA_CONTENT_KEY] = extra.clone();
        }
    }

    /// What was attached to a `tool_use` block.
    pub fn of(&self, block: &Value) -> Option<Value> {
        block["_meta"].get(EXTRA_CONTENT_KEY).cloned().or_else(|| {
            let hash = call_hash(block);
            self.0.lock().iter().find(|(known, _)| *known == hash).map(|(_, extra)| extra.clone())
        })
    }
}

fn call_hash(block: &Value) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let call = ["id", "name", "input"].map(|key| &block[key]);
    BuildHasherDefault::<DefaultHasher>::default().hash_one(call)
}
