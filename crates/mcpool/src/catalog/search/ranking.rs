//! One search: ranks a catalog's tools by their words and, where it can, by their meaning.

use std::sync::Arc;

use super::arguments::Query;
use super::meaning::{EmbeddedQuery, Meaning};
use super::report::Format;
use crate::base::workers::Job;
use crate::catalog::{Catalog, ModelTool};

/// A search, and how it is answered.
pub(crate) struct Search {
    pub query: Query,
    pub format: Format,
    /// The agent's model, if it has one.
    pub meaning: Option<Arc<Meaning>>,
}

impl Search {
    /// The result of `search_tools` for `agent`, worked out without holding up other tasks. Only what
    /// `shown` admits is found or named.
    pub async fn run(
        self,
        catalog: Arc<Catalog>,
        agent: &str,
        shown: impl Fn(&ModelTool) -> bool + Send + 'static,
    ) -> String {
        catalog.prepare_index().await;
        let understood = match self.meaning.as_ref().filter(|_| !self.query.text.is_empty()) {
            Some(meaning) => meaning.understand(&catalog, agent, &self.query.text).await,
            None => None,
        };
        let is_costly = understood.is_some() || catalog.is_large();
        let answer = move || self.answer(&catalog, understood, shown);
        if is_costly { Job::Search.run_for(agent, answer).await } else { answer() }
    }

    fn answer(
        &self,
        catalog: &Catalog,
        understood: Option<EmbeddedQuery>,
        shown: impl Fn(&ModelTool) -> bool,
    ) -> String {
        let (all, Query { text, server, limit }) = (catalog.candidates(), &self.query);
        let words = catalog.index().scores(text);
        let is_asked = |it: &ModelTool| server.is_none() || it.target.server() == server.as_deref();
        let admits = |at: usize| is_asked(&all[at]) && shown(&all[at]);
        let mut scores = match understood {
            _ if text.is_empty() && server.is_some() => vec![1.0; all.len()],
            Some(understood) => understood.scores(&words, admits),
            None => words,
        };
        if let Some(named) = all.iter().position(|it| it.name == *text) {
            scores[named] = f32::INFINITY;
        }
        let best = best(&scores, *limit, admits);
        let found: Vec<_> = best.into_iter().map(|at| &all[at]).collect();
        let servers = all.iter().filter(|it| shown(it)).filter_map(|it| it.target.server());
        catalog.report(&found, self.format, servers)
    }
}

/// The positions of the highest scores above zero that `shown` admits, best first. Ties go by
/// position.
pub(super) fn best(scores: &[f32], most: usize, shown: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut best: Vec<usize> = Vec::with_capacity(most + 1);
    for (id, score) in scores.iter().enumerate().filter(|(_, score)| **score > 0.0) {
        let rank = best.partition_point(|better| scores[*better] >= *score);
        if rank < most && shown(id) {
            best.insert(rank, id);
            best.truncate(most);
        }
    }
    best
}
