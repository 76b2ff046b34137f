//! Downloads a model from the Hugging Face hub, or from the mirror in `HF_ENDPOINT`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, header};
use mcpool_embed::{Model, OPTIONAL_FILES, REQUIRED_FILES};
use url::Url;

use super::embedder::{blocking, unusable};
use super::error::MeaningError;
use crate::base::deadline::timeout;
use crate::base::error::BoxError;
use crate::catalog::search::{Download, SearchHost};
use crate::net::{HttpClient, Response};
use crate::process::create_private_dir;

const HUB: &str = "https://huggingface.co";
/// How long the hub may be silent.
const SILENCE: Duration = Duration::from_secs(60);
/// The largest file. A larger model is too slow to run for each search.
const MAX_BYTES: u64 = 2 << 30;
const MAX_REDIRECTS: usize = 5;

/// Whether `name` has the form `owner/model`, and so is safe in a path and in a URL.
pub(super) fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
}

/// The folder of a model, after downloading the files that it lacks. A whole folder is never
/// checked against the hub, so it works offline and its vectors stay valid.
pub(super) async fn fetch(
    model: &str,
    dir: Option<&Path>,
    host: &SearchHost,
) -> Result<PathBuf, MeaningError> {
    let no_dir = || MeaningError::Settings("there is no folder for the model; set HOME".to_owned());
    let folder = dir.ok_or_else(no_dir)?.join("models").join(model);
    let [config, others @ ..] = REQUIRED_FILES;
    if REQUIRED_FILES.iter().all(|file| folder.join(file).exists()) {
        return Ok(folder);
    }
    tracing::info!(model, "downloading the model for search to {}", folder.display());
    let hub = Hub { client: HttpClient::new(SILENCE, 0), model, folder: &folder, host };
    hub.download(config).await?;
    Model::check(&folder).map_err(|error| unusable(&folder, error))?;
    // The optional files come first, so that a folder which looks whole has them.
    for file in OPTIONAL_FILES.into_iter().chain(others) {
        hub.download(file).await?;
    }
    Ok(folder)
}

/// The download of one model.
struct Hub<'a> {
    client: HttpClient,
    model: &'a str,
    folder: &'a Path,
    host: &'a SearchHost,
}

impl Hub<'_> {
    async fn download(&self, file: &'static str) -> Result<(), MeaningError> {
        let download = async {
            let response = self.get(file).await?;
            match response.status {
                StatusCode::OK => self.save(file, response).await,
                StatusCode::NOT_FOUND if OPTIONAL_FILES.contains(&file) => Ok(()),
                status => Err(format!(
                    "the hub answered HTTP {status}; check `search.model`, and set HF_TOKEN for a private model"
                )
                .into()),
            }
        };
        let outcome: Result<(), BoxError> = download.await;
        outcome.map_err(|error| MeaningError::Download { file, reason: error.to_string() })
    }

    /// Follows redirects to the file. Only the hub's own origin gets the token.
    async fn get(&self, file: &str) -> Result<Response, BoxError> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if variable("HF_HUB_OFFLINE").is_some_and(|value| value != "0") {
            return Err(
                "HF_HUB_OFFLINE is set; unset it, or name a folder in `search.model`".into()
            );
        }
        let hub = variable("HF_ENDPOINT").unwrap_or(HUB.to_owned());
        let url = format!("{}/{}/resolve/main/{file}", hub.trim_end_matches('/'), self.model);
        let mut url = Url::parse(&url).map_err(|_| "HF_ENDPOINT is not a URL")?;
        let (origin, is_secure) = (url.origin(), url.scheme() == "https");
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::get(url.as_str());
            if let Some(token) = variable("HF_TOKEN").filter(|_| url.origin() == origin) {
                request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
            }
            let sent = timeout(SILENCE, self.client.start(request.body(Bytes::new())?)).await;
            let response = sent.map_err(|_| "the hub does not answer")??;
            match response.header(header::LOCATION).filter(|_| response.status.is_redirection()) {
                Some(location) => url = url.join(location)?,
                None => return Ok(response),
            }
            if is_secure && url.scheme() != "https" {
                return Err("the hub redirects to a URL that is not encrypted".into());
            }
        }
        Err("the hub redirects in a loop".into())
    }

    /// Writes the body under another name first, so that a file which exists is whole.
    async fn save(&self, file: &str, mut response: Response) -> Result<(), BoxError> {
        let path = self.folder.join(file);
        let parent = path.parent().unwrap_or(self.folder);
        create_private_dir(parent)?;
        let mut partial = tempfile::NamedTempFile::new_in(parent)?;
        let total = response.length().map(|length| length as u64);
        let download = Download { model: self.model, file, received: 0, total, has_ended: false };
        let mut progress = Progress(self.host, download);
        while let Some(chunk) =
            timeout(SILENCE, response.chunk()).await.map_err(|_| "it stalled")??
        {
            progress.1.received += chunk.len() as u64;
            if progress.1.received.max(total.unwrap_or(0)) > MAX_BYTES {
                return Err(
                    "it is larger than 2 GiB; serve so large a model behind `search.url`".into()
                );
            }
            partial = blocking(move || partial.write_all(&chunk).map(|()| partial)).await??;
            progress.report();
        }
        let keep = move || partial.as_file().sync_all().and_then(|()| Ok(partial.persist(path)?));
        Ok(blocking(keep).await?.map(drop)?)
    }
}

/// Reports a download to the host, and reports its end however that comes.
struct Progress<'a>(&'a SearchHost, Download<'a>);

impl Progress<'_> {
    fn report(&self) {
        self.0.on_download.iter().for_each(|handler| handler(self.1));
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.1.has_ended = true;
        self.report();
    }
}
