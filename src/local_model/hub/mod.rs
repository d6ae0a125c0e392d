//! Downloads a model's files from a Hugging Face hub, once, into the user's cache folder.
//!
//! The `hf-hub` crate (as of 1.0) is not used, because most of this module would have to stay on
//! top of it. It cannot check a file against a pinned SHA-256 or size, so it would keep returning
//! a corrupt cached file, and its cached download fails if the cache cannot be written. That
//! download also needs the hub's `ETag` and `X-Repo-Commit` headers, which a plain file server
//! used as a mirror does not provide, and begins with a request whose timeout cannot be set.
//! Finally, the crate always depends on the Xet storage client, which two files do not justify.

#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper::body::Body;
use hyper::header::{AUTHORIZATION, HeaderValue, LOCATION};
use hyper::{Method, StatusCode};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, timeout};

use super::encoder_profile::PinnedFile;
use super::hashed_file::HashedFile;
use crate::outbound::{
    CappedBody, HttpClient, Proxies, ReplyLimit, Request, Response, Retry, Tls, parse_url,
    secret_header, with_retries, without_query,
};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// A slow download may take as long as it needs, but must not stall for longer than this.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 2;
/// A hub needs two or three: for a renamed repository, and to the host that serves large files.
const MAX_REDIRECTS: usize = 10;
/// The values of a variable that `huggingface_hub` reads as true, in any letter case.
const TRUE_VALUES: [&str; 4] = ["1", "on", "yes", "true"];
/// No new attempt begins after this long.
const RETRY_WINDOW: Duration = Duration::from_secs(60);
/// The maximum size of an ONNX file.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// How long to wait for another process's download before starting a separate one.
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq)]
pub(super) struct Repository {
    /// The name in the form `owner/name`.
    pub name: String,
    pub revision: String,
}

pub(super) struct Hub {
    endpoint: String,
    cache: PathBuf,
    /// Whether only the cache may be used.
    offline: bool,
    token: Option<SecretString>,
}

struct DownloadError {
    cause: String,
    retry: Retry,
}

impl DownloadError {
    fn permanent(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            retry: Retry::Never,
        }
    }
}

/// Waits for one step of a download, whose failure is worth a retry.
async fn unless_stalled<T>(
    step: impl Future<Output = Result<T, impl ToString>>,
) -> Result<T, DownloadError> {
    let cause = match timeout(READ_TIMEOUT, step).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("nothing arrived for {} s", READ_TIMEOUT.as_secs()),
    };
    let retry = Retry::Soon;
    Err(DownloadError { cause, retry })
}

impl Hub {
    pub(super) fn from_env() -> Result<Self, String> {
        let variable = |name| {
            let value = std::env::var(name).ok()?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let is_true = |value: String| TRUE_VALUES.contains(&value.to_lowercase().as_str());
        let endpoint = variable("HF_ENDPOINT");
        let cache = dirs::cache_dir().ok_or(
            "this user has no cache folder for the model; set HOME or XDG_CACHE_HOME, \
             or name a folder with its files as the model",
        )?;
        let cache = cache.join("decision-router").join("models");
        Ok(Self {
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_true),
            token: variable("HF_TOKEN").map(SecretString::from),
            ..Self::new(endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT), cache)?
        })
    }

    pub(super) fn new(endpoint: &str, cache: PathBuf) -> Result<Self, String> {
        let url = parse_url(endpoint).map_err(|_| {
            format!(
                "HF_ENDPOINT must be an http or https URL without a user or password, \
                 such as {DEFAULT_ENDPOINT}"
            )
        })?;
        let endpoint = without_query(&url).trim_end_matches('/').to_owned();
        Ok(Self {
            endpoint,
            cache,
            offline: false,
            token: None,
        })
    }

    /// Returns the URL of the web page that lists the repository's files.
    pub(super) fn page_url(&self, repository: &Repository) -> String {
        let Repository { name, revision } = repository;
        format!("{}/{name}/tree/{revision}", self.endpoint)
    }

    pub(super) fn folder(&self, repository: &Repository) -> PathBuf {
        let Repository { name, revision } = repository;
        self.cache.join(name.replace('/', "--")).join(revision)
    }

    /// Returns the first of the named files that is in the cache. If none is cached, downloads the
    /// first one that the repository has.
    pub(super) async fn file(
        &self,
        repository: &Repository,
        names: &[&str],
        checksum: Option<&PinnedFile>,
    ) -> Result<HashedFile, String> {
        let folder = self.folder(repository);
        if let Some(file) = read_cached(&folder, names, checksum).await {
            return Ok(file);
        }
        if self.offline {
            return Err(format!(
                "{} has no intact {}, and HF_HUB_OFFLINE forbids a download until it is unset",
                folder.display(),
                names.join(" or ")
            ));
        }
        let _lock = lock(&folder).await;
        if let Some(file) = read_cached(&folder, names, checksum).await {
            return Ok(file);
        }
        let Repository { name, revision } = repository;
        for file_name in names {
            let url = format!("{}/{name}/resolve/{revision}/{file_name}", self.endpoint);
            let deadline = Some(Instant::now() + RETRY_WINDOW);
            let attempt = |_| download(&url, self.token.as_ref(), file_name, checksum);
            match with_retries(RETRIES, deadline, |it: &DownloadError| it.retry, attempt).await {
                Ok(Some(file)) => return save_to_cache(folder.join(file_name), file).await,
                Ok(None) => {}
                Err(DownloadError { cause, .. }) => {
                    return Err(format!("cannot download {url}: {cause}"));
                }
            }
        }
        let names = names.join(" or ");
        Err(format!("{} has no {names}", self.page_url(repository)))
    }
}

/// A file that does not match its checksum counts as missing, so it is downloaded again.
async fn read_cached(
    folder: &Path,
    names: &[&str],
    checksum: Option<&PinnedFile>,
) -> Option<HashedFile> {
    for name in names {
        if let Ok(file) = HashedFile::read(&folder.join(name)).await
            && checksum.is_none_or(|checksum| checksum.sha256 == file.sha256)
        {
            return Some(file);
        }
    }
    None
}

/// Takes a file lock so that processes that start together share one download. Concurrent downloads
/// are safe, so the caller proceeds even if the lock cannot be acquired.
async fn lock(folder: &Path) -> Option<std::fs::File> {
    tokio::fs::create_dir_all(folder).await.ok()?;
    let file = tokio::fs::File::create(folder.join(".lock")).await.ok()?;
    let file = file.into_std().await;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock))
        && Instant::now() < deadline
    {
        tokio::time::sleep(LOCK_POLL_INTERVAL).await;
    }
    Some(file)
}

/// Follows redirects, because a hub serves large files from another host. The token is sent only
/// until the first redirect that leaves the hub's origin.
async fn get(url: &str, token: Option<&SecretString>) -> Result<Response, DownloadError> {
    let mut url = parse_url(url).map_err(DownloadError::permanent)?;
    let mut authorization = token.map(bearer).transpose()?;
    let client = HttpClient::trusted(Proxies::system(), &Tls::default());
    for _ in 0..=MAX_REDIRECTS {
        let mut request = Request::new(Method::GET, url.clone());
        let header = authorization.clone().map(|value| (AUTHORIZATION, value));
        request.headers.extend(header);
        let response = unless_stalled(client.send(request)).await?;
        let location = response.headers().get(LOCATION);
        let location = location.filter(|_| response.status().is_redirection());
        let Some(next) = location.and_then(|it| url.join(it.to_str().ok()?).ok()) else {
            return Ok(response);
        };
        authorization = authorization.filter(|_| next.origin() == url.origin());
        url = next;
    }
    Err(DownloadError::permanent("it is redirected too many times"))
}

fn bearer(token: &SecretString) -> Result<HeaderValue, DownloadError> {
    let token = Some(token.expose_secret()).filter(|it| it.bytes().all(|it| it.is_ascii_graphic()));
    let value = token.and_then(|token| secret_header(&format!("Bearer {token}")));
    value.ok_or_else(|| {
        DownloadError::permanent("HF_TOKEN must contain only visible ASCII characters")
    })
}

/// Returns `None` if the server has no such file.
async fn download(
    url: &str,
    token: Option<&SecretString>,
    name: &str,
    checksum: Option<&PinnedFile>,
) -> Result<Option<HashedFile>, DownloadError> {
    let mut response = get(url, token).await?;
    if response.status() == StatusCode::UNAUTHORIZED && token.is_some() {
        // An expired token in the environment must not prevent the download of a public model.
        response = get(url, None).await?;
    }
    match response.status() {
        StatusCode::OK => tracing::info!("downloading {url}"),
        StatusCode::NOT_FOUND => return Ok(None),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            let advice = match token {
                Some(_) => "check that HF_TOKEN is valid and has access to this model",
                None => "a private or gated model needs HF_TOKEN",
            };
            let cause = format!("the server answered {status}; {advice}");
            return Err(DownloadError::permanent(cause));
        }
        status => {
            return Err(DownloadError {
                cause: format!("the server answered {status}"),
                retry: Retry::for_reply(status, response.headers()),
            });
        }
    }
    let size = checksum.map(|checksum| checksum.bytes);
    let progress = progress_bar(name, size.or(response.body().size_hint().exact()));
    let mut body = CappedBody::new(response, ReplyLimit::uncharged(usize::MAX));
    let mut bytes = Vec::with_capacity(size.unwrap_or(0) as usize);
    while let Some(chunk) = unless_stalled(body.chunk()).await? {
        bytes.extend_from_slice(&chunk);
        progress.inc(chunk.len() as u64);
        if bytes.len() as u64 > size.unwrap_or(MAX_FILE_BYTES) {
            return Err(DownloadError::permanent("it is larger than it should be"));
        }
    }
    let file = tokio::task::spawn_blocking(|| HashedFile::new(bytes)).await;
    let file = file.map_err(|error| DownloadError::permanent(error.to_string()))?;
    match checksum {
        Some(checksum) if checksum.sha256 != file.sha256 => Err(DownloadError::permanent(format!(
            "its SHA-256 is {} instead of {}",
            file.sha256, checksum.sha256
        ))),
        _ => Ok(Some(file)),
    }
}

/// The progress bar is drawn only on a terminal.
fn progress_bar(name: &str, bytes: Option<u64>) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    bytes
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(name.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

/// A failed write is only logged. An unwritable cache costs a download at each start, but should
/// not stop the router from running.
async fn save_to_cache(path: PathBuf, file: HashedFile) -> Result<HashedFile, String> {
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
