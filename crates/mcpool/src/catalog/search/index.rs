//! BM25 over the names, descriptions and parameters of tools.

use foldhash::HashMap;
use serde_json::Value;

use super::unspaced::is_lone_character;
use super::words::{synonyms, terms};

/// The usual constants of BM25: how soon repetition stops counting, and how much length counts.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The weights of the fields: name, description, parameters. A name is short and chosen with care,
/// while parameters often repeat from tool to tool.
const WEIGHTS: [f32; 3] = [3.0, 1.0, 0.3];
/// The weight of a synonym. The query's own word counts for more than one that may mean the same.
const SYNONYM_WEIGHT: f32 = 0.7;
/// The weight of one Chinese character, which is mostly just a part of a word.
const CHARACTER_WEIGHT: f32 = 0.3;
/// The most terms that one field of one tool adds to the index.
const FIELD_TERMS: usize = 1000;
const QUERY_TERMS: usize = 128;
const PARAMETER_LEVELS: usize = 8;

/// Ranks tools by how well they match a query.
pub(crate) struct Index {
    /// For each term, the tools that have it, and what it adds to their scores.
    postings: HashMap<Box<str>, Vec<(u32, f32)>>,
    tools: usize,
}

impl Index {
    /// Indexes MCP tool objects, each with the name of its server.
    pub fn new<'a>(tools: impl Iterator<Item = (&'a str, Value)>) -> Self {
        let mut counted: HashMap<Box<str>, Vec<(u32, [u16; 3])>> = HashMap::default();
        let mut lengths: Vec<[f32; 3]> = Vec::new();
        for (id, (server, tool)) in (0..).zip(tools) {
            let mut length = [0.0; 3];
            for (field, texts) in fields(server, &tool).into_iter().enumerate() {
                for term in texts.into_iter().flat_map(terms).take(FIELD_TERMS) {
                    length[field] += 1.0;
                    let list = counted.entry(term.into()).or_default();
                    if list.last().is_none_or(|(last, _)| *last != id) {
                        list.push((id, [0; 3]));
                    }
                    let last = list.len() - 1;
                    list[last].1[field] += 1;
                }
            }
            lengths.push(length);
        }

        let tools = lengths.len() as f32;
        let means = [0, 1, 2].map(|f| (lengths.iter().map(|l| l[f]).sum::<f32>() / tools).max(1.0));
        let score = |list: Vec<(u32, [u16; 3])>| {
            // A word that many tools have among their parameters may still set a name apart.
            let spread: f32 =
                list.iter().map(|(_, n)| if n[0] + n[1] > 0 { 1.0 } else { WEIGHTS[2] }).sum();
            let rarity = (1.0 + (tools - spread + 0.5) / (spread + 0.5)).ln();
            let scored = list.into_iter().map(|(id, counts)| {
                let weighted = |f: usize| {
                    let relative_length = lengths[id as usize][f] / means[f];
                    WEIGHTS[f] * f32::from(counts[f]) / (1.0 - B + B * relative_length)
                };
                let frequency: f32 = (0..3).map(weighted).sum();
                (id, rarity * frequency / (K1 + frequency))
            });
            scored.collect()
        };
        let postings = counted.into_iter().map(|(term, list)| (term, score(list))).collect();
        Self { postings, tools: lengths.len() }
    }

    /// How well each tool matches `query`. A tool that has none of its words scores zero.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let mut asked: Vec<String> = terms(query).take(QUERY_TERMS).collect();
        asked.sort_unstable();
        asked.dedup();
        let mut scores = vec![0.0_f32; self.tools];
        let mut matches = vec![0.0_f32; self.tools];
        for term in &asked {
            // Each word of the query counts once for a tool, by its best match.
            let forms = synonyms(term).map(|synonym| (synonym, SYNONYM_WEIGHT));
            let own_weight = if is_lone_character(term) { CHARACTER_WEIGHT } else { 1.0 };
            for (form, weight) in forms.chain([(term.as_str(), own_weight)]) {
                for (id, score) in self.postings.get(form).into_iter().flatten() {
                    let best = &mut matches[*id as usize];
                    *best = best.max(weight * score);
                }
            }
            for (score, best) in scores.iter_mut().zip(&mut matches) {
                *score += std::mem::take(best);
            }
        }
        scores
    }
}

fn fields<'a>(server: &'a str, tool: &'a Value) -> [Vec<&'a str>; 3] {
    let text = |value: &'a Value| value.as_str().unwrap_or_default();
    let title = tool.get("title").unwrap_or(&tool["annotations"]["title"]);
    let mut parameters = Vec::new();
    describe_parameters(&tool["inputSchema"], PARAMETER_LEVELS, &mut parameters);
    [vec![text(&tool["name"]), server], vec![text(title), text(&tool["description"])], parameters]
}

/// Collects the names, descriptions and choices of a schema's parameters, the outer ones first.
fn describe_parameters<'a>(schema: &'a Value, levels: usize, texts: &mut Vec<&'a str>) {
    let Some(levels) = levels.checked_sub(1).filter(|_| schema.is_object()) else { return };
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let properties = || schema["properties"].as_object().into_iter().flatten();
    texts.extend(schema["description"].as_str());
    texts.extend(list("enum").filter_map(Value::as_str));
    texts.extend(properties().map(|(name, _)| name.as_str()));
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(list);
    for child in properties().map(|(_, child)| child).chain(branches).chain([&schema["items"]]) {
        describe_parameters(child, levels, texts);
    }
}
