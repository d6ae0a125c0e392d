//! The HTTP clients, and the reading of replies within their caps.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{Client, ClientBuilder, Proxy, Response, redirect};
use url::Url;

use super::guard::GuardedResolver;
use super::{AddressGuard, Lease};

/// A host that drops packets should fail well before a slow answer would.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the 5 s after which uvicorn and Node close an idle connection: a request sent
/// just as they do so would fail, and is not safe to repeat.
const AGENT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Enough of an error reply to explain it.
const ERROR_REPLY_BYTES: usize = 16 * 1024;

fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("decision-router/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would take custom headers, and so keys, to another origin.
        .redirect(redirect::Policy::none())
        .referer(false)
}

/// The client for decision models. The operator chose their URLs, so it has no address guard,
/// and it honours the usual proxy variables.
pub(crate) fn model_client() -> reqwest::Result<Client> {
    builder().build()
}

/// The client for agents, with the rules that hold for all of them.
#[derive(Clone)]
pub(crate) struct AgentClient {
    pub http: Client,
    pub guard: AddressGuard,
    pub max_reply_bytes: usize,
}

impl AgentClient {
    pub(crate) fn new(
        guard: AddressGuard,
        proxy: Option<&Url>,
        max_reply_bytes: usize,
    ) -> reqwest::Result<Self> {
        let mut builder = builder()
            .no_proxy()
            .dns_resolver(GuardedResolver)
            .pool_idle_timeout(AGENT_IDLE_TIMEOUT);
        if let Some(proxy) = proxy {
            builder = builder.proxy(Proxy::all(proxy.clone())?);
        }
        Ok(Self {
            http: builder.build()?,
            guard,
            max_reply_bytes,
        })
    }
}

/// Parses a URL that the router will call. Errors never quote it, since it may hold a secret.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    const SHAPE: &str = "must be an http or https URL, such as http://127.0.0.1:9001/";
    let url = Url::parse(text).map_err(|error| format!("{SHAPE} ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(SHAPE.into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold a user or password; send them in headers".into());
    }
    Ok(url)
}

/// A URL as messages may show it.
pub(crate) fn without_query(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The root cause of a failed exchange, which unlike reqwest's own text holds no URL.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the router has no memory left for the reply (limits.max_buffered_bytes)")]
    Overloaded,
    #[error("the reply broke off: {0}")]
    Broken(String),
}

/// A reply's body, which may not pass its cap or the memory that the request can lease.
pub(crate) struct CappedBody {
    response: Response,
    lease: Lease,
    max: usize,
    read: usize,
}

impl CappedBody {
    pub(crate) fn new(response: Response, max: usize, lease: &Lease) -> Self {
        Self {
            response,
            lease: lease.clone(),
            max,
            read: 0,
        }
    }

    /// The next bytes, or `None` at the end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        let to_come = self.response.content_length().unwrap_or(0);
        if to_come > (self.max - self.read) as u64 {
            return Err(self.give_up(ReadError::TooLarge(self.max)));
        }
        match self.response.chunk().await {
            Ok(None) => Ok(None),
            Ok(Some(chunk)) if chunk.len() > self.max - self.read => {
                Err(self.give_up(ReadError::TooLarge(self.max)))
            }
            Ok(Some(chunk)) if self.lease.take(chunk.len()) => {
                self.read += chunk.len();
                Ok(Some(chunk))
            }
            Ok(Some(_)) => Err(self.give_up(ReadError::Overloaded)),
            Err(error) => Err(self.give_up(ReadError::Broken(describe(error)))),
        }
    }

    /// The whole body.
    pub(crate) async fn bytes(mut self) -> Result<Vec<u8>, ReadError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// What was read is of no use now, so other requests may have its memory.
    fn give_up(&mut self, error: ReadError) -> ReadError {
        self.lease.give_back(std::mem::take(&mut self.read));
        error
    }
}

/// The start of an error reply, as far as it can be read.
pub(crate) async fn start_of(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < ERROR_REPLY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk[..chunk.len().min(ERROR_REPLY_BYTES)]);
    }
    String::from_utf8_lossy(&body).into_owned()
}
