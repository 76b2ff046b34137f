//! Search by meaning: vectors for each tool, made in the background and kept by the tool's text.
//!
//! A search never depends on it. Until a catalog has its vectors, and while the model fails, words
//! alone rank the tools.

mod cache;
mod embedder;
mod endpoint;
mod error;
mod hub;
mod texts;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use mcpool_embed::{Embedding, Index};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use self::embedder::Embedder;
use self::error::MeaningError;
use super::SearchHost;
use crate::base::redact::printable;
use crate::base::workers::Job;
use crate::catalog::Catalog;
use crate::config::SearchSettings;

/// How long a model that has failed is left alone.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// How long after its start a search still waits for a catalog's vectors. A catalog in which little
/// has changed has them by then, so its first search is as good as the next.
const GRACE: Duration = Duration::from_millis(300);

/// Work that runs in a task of its own for as long as anyone holds it.
type Background<T> = Shared<BoxFuture<'static, Result<Arc<T>, MeaningError>>>;

fn in_background<T: Send + Sync + 'static>(
    work: impl Future<Output = Result<T, MeaningError>> + Send + 'static,
) -> Background<T> {
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    task.map(|ended| ended.unwrap_or(Err(MeaningError::Interrupted)).map(Arc::new)).boxed().shared()
}

/// The models of a pool. Agents with the same settings share one.
pub(crate) struct Meanings {
    host: SearchHost,
    known: Mutex<Vec<Weak<Meaning>>>,
}

impl Meanings {
    pub fn new(host: SearchHost) -> Self {
        Self { host, known: Mutex::default() }
    }

    /// The model for these settings. Nothing is loaded yet.
    pub fn get(&self, settings: &SearchSettings) -> Option<Arc<Meaning>> {
        let mut known = self.known.lock();
        known.retain(|meaning| meaning.strong_count() > 0);
        let found = known.iter().filter_map(Weak::upgrade).find(|it| it.settings == *settings);
        found.or_else(|| {
            let (settings, host) = (settings.clone(), self.host.clone());
            let meaning = Arc::new(Meaning { settings, host, state: Mutex::new(State::Unused) });
            known.push(Arc::downgrade(&meaning));
            Some(meaning)
        })
    }
}

/// One embedding model.
pub(crate) struct Meaning {
    settings: SearchSettings,
    host: SearchHost,
    state: Mutex<State>,
}

enum State {
    Unused,
    /// The model is loading or has loaded.
    Open(Background<Embedder>),
    /// The model opens again when it is needed after this time.
    Failed(MeaningError, Instant),
}

/// The vectors of one catalog's tools, in the order of its candidates.
#[derive(Default)]
pub(crate) struct CatalogVectors(Mutex<Option<Build>>);

/// One attempt to give a catalog its vectors.
#[derive(Clone)]
struct Build {
    embedder: Background<Embedder>,
    vectors: Background<Index>,
    started: Instant,
}

impl Meaning {
    /// Starts to make the catalog's vectors, unless that has begun.
    pub fn prepare(self: &Arc<Self>, catalog: &Arc<Catalog>) {
        let _ = self.build(catalog);
    }

    /// Waits until the catalog has its vectors.
    pub async fn wait(self: &Arc<Self>, catalog: &Arc<Catalog>) -> Result<(), String> {
        let built = async { self.build(catalog)?.vectors.await };
        built.await.map(drop).map_err(|error| error.to_string())
    }

    /// The meaning of `query`, or `None` if words must do for now.
    pub async fn understand(
        self: &Arc<Self>,
        catalog: &Arc<Catalog>,
        agent: &str,
        query: &str,
    ) -> Option<EmbeddedQuery> {
        let build = self.build(catalog).ok()?;
        let index = timeout_at(build.started + GRACE, build.vectors).await.ok()?.ok()?;
        let (embedder, query) = (build.embedder.clone().await.ok()?, texts::start(query));
        let query =
            match embedder.query(agent, format!("{}{query}", self.settings.query_prefix)).await {
                Ok(query) if !index.fits(&query) => Err(embedder.forget().await),
                query => query,
            };
        let query = query.inspect_err(|error| self.fail(&build.embedder, error)).ok()?;
        Some(EmbeddedQuery { index, query })
    }

    /// The catalog's build with the model as it is now open.
    fn build(self: &Arc<Self>, catalog: &Arc<Catalog>) -> Result<Build, MeaningError> {
        let embedder = self.open()?;
        let mut slot = catalog.tool_cache.vectors.0.lock();
        if let Some(build) = slot.as_ref().filter(|build| build.embedder.ptr_eq(&embedder)) {
            return Ok(build.clone());
        }
        // The catalog owns the task, so the task must not keep the catalog.
        let (this, catalog, opening) = (self.clone(), Arc::downgrade(catalog), embedder.clone());
        let vectors = in_background(async move {
            let vectors = this.make_vectors(catalog, opening.clone()).await;
            vectors.inspect_err(|error| this.fail(&opening, error))
        });
        Ok(slot.insert(Build { embedder, vectors, started: Instant::now() }).clone())
    }

    async fn make_vectors(
        &self,
        catalog: Weak<Catalog>,
        embedder: Background<Embedder>,
    ) -> Result<Index, MeaningError> {
        let (embedder, prefix) = (embedder.await?, self.settings.document_prefix.clone());
        let describe = move || {
            let all = catalog.upgrade().map(|it| it.candidates().iter().map(texts::of).collect());
            let all: Vec<_> = all.unwrap_or_default();
            all.into_iter().flatten().map(|text| format!("{prefix}{text}")).collect()
        };
        let passages = embedder.documents(Job::Catalog.run(describe).await).await?;
        match Job::Catalog.run(move || Index::new(passages.as_chunks().0.to_vec())).await {
            Some(index) => Ok(index),
            None => Err(embedder.forget().await),
        }
    }

    /// The model, which begins to load if it has not.
    fn open(&self) -> Result<Background<Embedder>, MeaningError> {
        let mut state = self.state.lock();
        match &*state {
            State::Open(embedder) => Ok(embedder.clone()),
            State::Failed(error, until) if Instant::now() < *until => Err(error.clone()),
            State::Unused | State::Failed(..) => {
                let embedder =
                    in_background(Embedder::open(self.settings.clone(), self.host.clone()));
                *state = State::Open(embedder.clone());
                Ok(embedder)
            }
        }
    }

    /// Closes the model after a failure, unless it has been opened again since.
    fn fail(&self, failed: &Background<Embedder>, error: &MeaningError) {
        let mut state = self.state.lock();
        if matches!(&*state, State::Open(embedder) if embedder.ptr_eq(failed)) {
            let (model, reason) = (&self.settings.model, error.to_string());
            tracing::warn!(model, "searching by words alone, since {}", printable(&reason));
            *state = State::Failed(error.clone(), Instant::now() + RETRY_AFTER);
        }
    }
}

/// A query's embedding, with those of the catalog's candidates.
pub(crate) struct EmbeddedQuery {
    index: Arc<Index>,
    query: Embedding,
}

impl EmbeddedQuery {
    /// Adds meaning to the candidates' scores by `words`. Those that `admits` refuses score zero.
    pub fn scores(&self, words: &[f32], admits: impl Fn(usize) -> bool) -> Vec<f32> {
        self.index.scores(&self.query, words, admits)
    }
}
