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

use hyper::header::{AUTHORIZATION, LOCATION};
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

/// One revision of a model on a hub.
pub(super) struct Repository {
    endpoint: String,
    /// The name in the form `owner/name`.
    pub name: String,
    revision: String,
    /// Where its files are cached.
    pub folder: PathBuf,
    /// Whether only the cache may be used.
    offline: bool,
    token: Option<SecretString>,
}

struct DownloadError {
    cause: String,
    retry: Retry,
}

/// An error is permanent unless it says otherwise.
impl<E: std::fmt::Display> From<E> for DownloadError {
    fn from(error: E) -> Self {
        let (cause, retry) = (error.to_string(), Retry::Never);
        Self { cause, retry }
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

impl Repository {
    pub(super) fn from_env(name: &str, revision: &str) -> Result<Self, String> {
        let variable = |name| {
            let value = std::env::var(name).ok()?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let is_true = |value: String| TRUE_VALUES.contains(&value.to_lowercase().as_str());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
        let cache = dirs::cache_dir().ok_or(
            "this user has no cache folder for the model; set HOME or XDG_CACHE_HOME, \
             or name a folder with its files as the model",
        )?;
        let cache = cache.join("decision-router").join("models");
        Ok(Self {
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_true),
            token: variable("HF_TOKEN").map(SecretString::from),
            ..Self::new(&endpoint, &cache, name, revision)?
        })
    }

    pub(super) fn new(
        endpoint: &str,
        cache: &Path,
        name: &str,
        revision: &str,
    ) -> Result<Self, String> {
        let url = parse_url(endpoint).map_err(|_| {
            format!(
                "HF_ENDPOINT must be an http or https URL without a user or password, \
                 such as {DEFAULT_ENDPOINT}"
            )
        })?;
        Ok(Self {
            endpoint: without_query(&url).trim_end_matches('/').to_owned(),
            name: name.into(),
            revision: revision.into(),
            folder: cache.join(name.replace('/', "--")).join(revision),
            offline: false,
            token: None,
        })
    }

    /// Returns the URL of the web page that lists the repository's files.
    pub(super) fn page_url(&self) -> String {
        format!("{}/{}/tree/{}", self.endpoint, self.name, self.revision)
    }

    /// Returns the first of the named files that is in the cache. If none is cached, downloads the
    /// first one that the repository has.
    pub(super) async fn file(
        &self,
        names: &[&str],
        checksum: Option<&PinnedFile>,
    ) -> Result<HashedFile, String> {
        let (folder, any_name) = (&self.folder, names.join(" or "));
        if let Some(file) = read_cached(folder, names, checksum).await {
            return Ok(file);
        }
        if self.offline {
            return Err(format!(
                "{} has no intact {any_name}, and HF_HUB_OFFLINE forbids a download until it is unset",
                folder.display()
            ));
        }
        let _lock = lock(folder).await;
        if let Some(file) = read_cached(folder, names, checksum).await {
            return Ok(file);
        }
        let files_url = format!("{}/{}/resolve/{}", self.endpoint, self.name, self.revision);
        for name in names {
            let url = format!("{files_url}/{name}");
            let deadline = Some(Instant::now() + RETRY_WINDOW);
            let attempt = |_| self.download(&url, name, checksum);
            match with_retries(RETRIES, deadline, |it: &DownloadError| it.retry, attempt).await {
                Ok(Some(file)) => return Ok(file),
                Ok(None) => {}
                Err(error) => return Err(format!("cannot download {url}: {}", error.cause)),
            }
        }
        Err(format!("{} has no {any_name}", self.page_url()))
    }

    /// Downloads a file into the cache. Returns `None` if the server has no such file.
    async fn download(
        &self,
        url: &str,
        name: &str,
        checksum: Option<&PinnedFile>,
    ) -> Result<Option<HashedFile>, DownloadError> {
        let mut response = get(url, self.token.as_ref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.token.is_some() {
            // An expired token in the environment must not prevent the download of a public model.
            response = get(url, None).await?;
        }
        match response.status() {
            StatusCode::OK => tracing::info!("downloading {url}"),
            StatusCode::NOT_FOUND => return Ok(None),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                let advice = match self.token {
                    Some(_) => "check that HF_TOKEN is valid and has access to this model",
                    None => "a private or gated model needs HF_TOKEN",
                };
                return Err(format!("the server answered {status}; {advice}").into());
            }
            status => {
                let cause = format!("the server answered {status}");
                let retry = Retry::for_reply(status, response.headers());
                return Err(DownloadError { cause, retry });
            }
        }
        let size = checksum.map(|checksum| checksum.bytes);
        let progress = progress_bar(name, size.or(response.body().bytes_left()));
        let mut body = CappedBody::new(response, ReplyLimit::uncharged(usize::MAX));
        let mut bytes = Vec::with_capacity(size.unwrap_or(0) as usize);
        while let Some(chunk) = unless_stalled(body.chunk()).await? {
            bytes.extend_from_slice(&chunk);
            progress.inc(chunk.len() as u64);
            if bytes.len() as u64 > size.unwrap_or(MAX_FILE_BYTES) {
                return Err("it is larger than it should be".into());
            }
        }
        let (path, sha256) = (self.folder.join(name), checksum.map(|it| it.sha256.clone()));
        let saved = tokio::task::spawn_blocking(move || check_and_save(bytes, sha256, &path));
        Ok(Some(saved.await??))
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
    let mut url = parse_url(url)?;
    let token = token.map(|it| it.expose_secret());
    if token.is_some_and(|it| !it.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err("HF_TOKEN must contain only visible ASCII characters".into());
    }
    let mut authorization = token.and_then(|it| secret_header(&format!("Bearer {it}")));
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
    Err("it is redirected too many times".into())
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
fn check_and_save(bytes: Vec<u8>, sha256: Option<String>, to: &Path) -> Result<HashedFile, String> {
    let file = HashedFile::new(bytes);
    if let Some(pinned) = sha256.filter(|it| *it != file.sha256) {
        let found = file.sha256;
        return Err(format!("its SHA-256 is {found} instead of {pinned}"));
    }
    if let Err(error) = write_atomically(to, &file.bytes) {
        let path = to.display();
        tracing::warn!("cannot write {path}, so it will be downloaded again: {error}");
    }
    Ok(file)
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
