//! A model that is ready: in this process or behind an endpoint, with the vectors that it has made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpool_embed::{Embedding, Model, Passage, REQUIRED_FILES};

use super::cache::VectorCache;
use super::endpoint::Endpoint;
use super::error::MeaningError;
use super::hub;
use crate::base::workers::Job;
use crate::catalog::search::SearchHost;
use crate::config::SearchSettings;

/// How many texts are embedded at once. In process, that is some 0.1 s of work which cannot be
/// cancelled. For an endpoint it is the most that Hugging Face's server takes by default.
const LOCAL_BATCH: usize = 16;
const REMOTE_BATCH: usize = 32;

enum Backend {
    Local(Arc<Model>, PathBuf),
    Remote(Box<Endpoint>),
}

/// Turns texts into embeddings.
pub(super) struct Embedder {
    backend: Backend,
    cache: Arc<VectorCache>,
    /// Held for each batch of documents, so that all catalogs together take one core, in turns.
    turn: tokio::sync::Mutex<()>,
}

impl Embedder {
    pub async fn open(settings: SearchSettings, host: SearchHost) -> Result<Self, MeaningError> {
        let (name, folder) =
            settings.resolve_model().map_err(|error| MeaningError::Settings(error.to_string()))?;
        let dir = host.dir.clone().or_else(default_dir);
        let (backend, identity) = match &settings.endpoint {
            Some(config) => {
                let endpoint = Endpoint::open(config, name).await?;
                let identity = endpoint.identity.clone();
                (Backend::Remote(Box::new(endpoint)), identity)
            }
            None => {
                let folder = match folder.is_dir() || !hub::is_name(&name) {
                    true => folder,
                    false => hub::fetch(&name, dir.as_deref(), &host).await?,
                };
                blocking(move || load(folder)).await??
            }
        };
        let cache = blocking(move || VectorCache::open(dir.as_deref(), &identity)).await?;
        Ok(Self { backend, cache: Arc::new(cache), turn: Default::default() })
    }

    pub async fn query(&self, agent: &str, text: String) -> Result<Embedding, MeaningError> {
        let vectors = match &self.backend {
            Backend::Remote(endpoint) => endpoint.query(text).await?,
            Backend::Local(model, folder) => {
                let model = model.clone();
                let embedded = Job::Search.run_for(agent, move || model.embed(&[text])).await;
                embedded.map_err(|error| unusable(folder, error))?
            }
        };
        vectors.into_iter().next().ok_or(MeaningError::Interrupted)
    }

    /// A passage for each text. Only those that the cache lacks are made.
    pub async fn documents(&self, texts: Vec<String>) -> Result<Vec<Arc<Passage>>, MeaningError> {
        let cache = self.cache.clone();
        let look_up = move || (Vec::from_iter(texts.iter().map(|it| cache.get(it))), texts);
        let (mut vectors, texts) = blocking(look_up).await?;
        let missing: Vec<_> = (0..texts.len()).filter(|at| vectors[*at].is_none()).collect();
        let is_local = matches!(self.backend, Backend::Local(..));
        for batch in missing.chunks(if is_local { LOCAL_BATCH } else { REMOTE_BATCH }) {
            let _turn = self.turn.lock().await;
            // Another catalog may have made some meanwhile.
            batch.iter().for_each(|at| vectors[*at] = self.cache.get(&texts[*at]));
            let batch: Vec<_> = batch.iter().filter(|at| vectors[**at].is_none()).collect();
            let made = self.embed(batch.iter().map(|at| texts[**at].clone()).collect()).await?;
            batch.into_iter().zip(made).for_each(|(at, vector)| vectors[*at] = Some(vector));
        }
        Ok(vectors.into_iter().flatten().collect())
    }

    /// Makes and keeps the vectors of one batch.
    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Arc<Passage>>, MeaningError> {
        let cache = self.cache.clone();
        match &self.backend {
            _ if texts.is_empty() => Ok(Vec::new()),
            Backend::Remote(endpoint) => {
                let vectors = endpoint.documents(&texts).await?;
                blocking(move || cache.add(&texts, vectors)).await
            }
            Backend::Local(model, folder) => {
                let model = model.clone();
                let embedded =
                    blocking(move || model.embed(&texts).map(|it| cache.add(&texts, it)));
                embedded.await?.map_err(|error| unusable(folder, error))
            }
        }
    }

    /// Empties the cache, since another model now answers under the same name.
    pub async fn forget(&self) -> MeaningError {
        let cache = self.cache.clone();
        blocking(move || cache.clear()).await.err().unwrap_or(MeaningError::Resized)
    }
}

/// Loads a folder. Its identity changes with its files, so that new weights get new vectors.
fn load(folder: PathBuf) -> Result<(Backend, String), MeaningError> {
    if !folder.is_dir() {
        let reason = "there is no such folder, and a name at the hub looks like `owner/model`";
        return Err(unusable(&folder, reason));
    }
    let model = Model::load(&folder).map_err(|error| unusable(&folder, error))?;
    let stamps = REQUIRED_FILES
        .map(|file| folder.join(file).metadata().ok().map(|it| (it.len(), it.modified().ok())));
    let identity = format!("{folder:?} {stamps:?}");
    Ok((Backend::Local(Arc::new(model), folder), identity))
}

pub(super) fn unusable(folder: &Path, reason: impl ToString) -> MeaningError {
    MeaningError::Model { folder: folder.display().to_string(), reason: reason.to_string() }
}

/// Runs long work outside the queues of jobs, where calls would wait behind it.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, MeaningError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| MeaningError::Interrupted)
}

/// The user's folder for caches, for a pool that was given no folder.
fn default_dir() -> Option<PathBuf> {
    let variable = if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" };
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    Some(named.or_else(|| Some(std::env::home_dir()?.join(usual)))?.join("mcpool").join("search"))
}
