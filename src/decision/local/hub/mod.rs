//! Downloads a model's files from a Hugging Face hub, once, into the user's cache folder.

#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::{Client, StatusCode};
use tokio::time::Instant;

use super::hashed_file::HashedFile;
use crate::outbound::{PRODUCT, Retry, describe, parse_url, with_retries, without_query};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// Behind a firewall that drops packets, the error should come while the user still watches.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A slow line may take as long as it needs, but not fall silent for longer than this.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 2;
/// No new attempt begins after this long.
const RETRY_WINDOW: Duration = Duration::from_secs(60);
/// The most that an ONNX file can hold.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// How long to wait for another process's download before making one's own.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);
const LOCK_POLL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq)]
pub(super) struct Repository {
    /// `owner/name`.
    pub name: String,
    pub revision: String,
}

/// What a file has to be.
#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub bytes: u64,
    pub sha256: &'static str,
}

pub(super) struct Hub {
    endpoint: String,
    cache: PathBuf,
}

struct Failure {
    cause: String,
    retry: Retry,
}

impl Failure {
    fn lasting(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            retry: Retry::Never,
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self {
            cause: describe(error),
            retry: Retry::Soon,
        }
    }
}

impl Hub {
    pub(super) fn from_env() -> Result<Self, String> {
        let endpoint = std::env::var("HF_ENDPOINT").ok();
        let endpoint = endpoint.as_deref().filter(|it| !it.trim().is_empty());
        let cache = dirs::cache_dir().ok_or(
            "this user has no cache folder for the model; set HOME or XDG_CACHE_HOME, \
             or name a folder with its files as the model",
        )?;
        let cache = cache.join("decision-router").join("models");
        Self::new(endpoint.unwrap_or(DEFAULT_ENDPOINT), cache)
    }

    pub(super) fn new(endpoint: &str, cache: PathBuf) -> Result<Self, String> {
        let url = parse_url(endpoint).map_err(|_| {
            format!(
                "HF_ENDPOINT must be an http or https URL without a user or password, \
                 such as {DEFAULT_ENDPOINT}"
            )
        })?;
        let endpoint = without_query(&url).trim_end_matches('/').to_owned();
        Ok(Self { endpoint, cache })
    }

    /// Where a person finds the files.
    pub(super) fn page(&self, Repository { name, revision }: &Repository) -> String {
        format!("{}/{name}/tree/{revision}", self.endpoint)
    }

    pub(super) fn folder(&self, Repository { name, revision }: &Repository) -> PathBuf {
        self.cache.join(name.replace('/', "--")).join(revision)
    }

    /// The first of these files that the cache has, else the first that the repository has.
    pub(super) async fn file(
        &self,
        repository: &Repository,
        names: &[&str],
        pin: Option<Pin>,
    ) -> Result<HashedFile, String> {
        let folder = self.folder(repository);
        if let Some(file) = cached(&folder, names, pin).await {
            return Ok(file);
        }
        let _lock = lock(&folder).await;
        if let Some(file) = cached(&folder, names, pin).await {
            return Ok(file);
        }
        let Repository { name, revision } = repository;
        for file_name in names {
            let url = format!("{}/{name}/resolve/{revision}/{file_name}", self.endpoint);
            let deadline = Instant::now() + RETRY_WINDOW;
            let attempt = || download(&url, file_name, pin);
            match with_retries(RETRIES, deadline, |it: &Failure| it.retry, attempt).await {
                Ok(Some(file)) => return keep(folder.join(file_name), file).await,
                Ok(None) => {}
                Err(Failure { cause, .. }) => {
                    return Err(format!("cannot download {url}: {cause}"));
                }
            }
        }
        let names = names.join(" or ");
        Err(format!("{} has no {names}", self.page(repository)))
    }
}

/// A damaged file counts as missing, and so is replaced.
async fn cached(folder: &Path, names: &[&str], pin: Option<Pin>) -> Option<HashedFile> {
    for name in names {
        if let Ok(file) = HashedFile::read(&folder.join(name)).await
            && pin.is_none_or(|pin| pin.sha256 == file.sha256)
        {
            return Some(file);
        }
    }
    None
}

/// Spares processes that start together from each downloading. They are safe without it, so
/// where no lock is to be had, they go ahead.
async fn lock(folder: &Path) -> Option<std::fs::File> {
    tokio::fs::create_dir_all(folder).await.ok()?;
    let file = tokio::fs::File::create(folder.join(".lock")).await.ok()?;
    let file = file.into_std().await;
    let give_up = Instant::now() + LOCK_PATIENCE;
    while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))
        && Instant::now() < give_up
    {
        tokio::time::sleep(LOCK_POLL).await;
    }
    Some(file)
}

/// `None` if there is no such file.
async fn download(url: &str, name: &str, pin: Option<Pin>) -> Result<Option<HashedFile>, Failure> {
    // Unlike the other clients, this one follows redirects: a hub keeps large files elsewhere.
    let client = Client::builder()
        .user_agent(PRODUCT)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .build()?;
    let mut response = client.get(url).send().await?;
    match response.status() {
        StatusCode::OK => tracing::info!("downloading {url}"),
        StatusCode::NOT_FOUND => return Ok(None),
        status => {
            return Err(Failure {
                cause: format!("the server answered {status}"),
                retry: Retry::for_reply(status, response.headers()),
            });
        }
    }
    let size = pin.map(|pin| pin.bytes);
    let progress = progress_bar(name, size.or(response.content_length()));
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        progress.inc(chunk.len() as u64);
        if bytes.len() as u64 > size.unwrap_or(MAX_FILE_BYTES) {
            return Err(Failure::lasting("it is larger than it should be"));
        }
    }
    let file = tokio::task::spawn_blocking(|| HashedFile::new(bytes)).await;
    let file = file.map_err(|error| Failure::lasting(error.to_string()))?;
    match pin {
        Some(pin) if pin.sha256 != file.sha256 => Err(Failure::lasting(format!(
            "its SHA-256 is {} instead of {}",
            file.sha256, pin.sha256
        ))),
        _ => Ok(Some(file)),
    }
}

/// Drawn only on a terminal.
fn progress_bar(name: &str, bytes: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    bytes
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(name.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

/// A cache that cannot be written costs a download at each start, and is no reason not to run.
async fn keep(path: PathBuf, file: HashedFile) -> Result<HashedFile, String> {
    let write = tokio::task::spawn_blocking(move || {
        if let Err(error) = write_atomically(&path, &file.bytes) {
            let path = path.display();
            tracing::warn!("cannot write {path}, so it will be downloaded again: {error}");
        }
        file
    });
    write.await.map_err(|error| error.to_string())
}

fn write_atomically(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let partial = path.with_extension(format!("{:016x}.part", fastrand::u64(..)));
    let written = std::fs::File::create_new(&partial)
        .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
        .and_then(|()| std::fs::rename(&partial, path));
    if written.is_err() {
        std::fs::remove_file(&partial).ok();
    }
    written
}
