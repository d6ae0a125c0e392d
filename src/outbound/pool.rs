//! The open connections of one client that can take another request, by origin.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use hyper::client::conn::{http1, http2};
use hyper::header::HeaderValue;
use reqwest::Body;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::mutex::lock;

/// The handle through which requests are sent on a connection. Once it is dropped, the connection
/// closes after the replies that are under way.
pub(super) enum Sender {
    /// Serves one request at a time.
    Http1(http1::SendRequest<Body>),
    /// Serves all of its origin's requests, and stays in the pool meanwhile.
    Http2(Arc<http2::SendRequest<Body>>),
}

/// The connections to one scheme, host and port.
pub(super) struct Origin {
    /// The value of the `Host` header.
    pub host: HeaderValue,
    idle_timeout: Duration,
    /// Each with the time of its last use, the oldest first.
    senders: Mutex<Vec<(Sender, Instant)>>,
    added: Notify,
}

#[derive(Default)]
pub(super) struct ConnectionPool(Mutex<HashMap<String, Arc<Origin>>>);

impl ConnectionPool {
    /// Returns the origin with this serialisation. The other parameters are used only if it is new.
    pub(super) fn origin(
        self: &Arc<Self>,
        name: &str,
        host: impl FnOnce() -> HeaderValue,
        idle_timeout: Duration,
    ) -> Arc<Origin> {
        let mut origins = lock(&self.0);
        if let Some(origin) = origins.get(name) {
            return Arc::clone(origin);
        }
        let origin = Arc::new(Origin {
            host: host(),
            idle_timeout,
            senders: Mutex::default(),
            added: Notify::new(),
        });
        origins.insert(name.to_owned(), Arc::clone(&origin));
        tokio::spawn(close_idle(
            Arc::downgrade(self),
            name.to_owned(),
            idle_timeout,
        ));
        origin
    }
}

/// Closes an origin's idle connections, until it has none and no request uses it.
async fn close_idle(pool: Weak<ConnectionPool>, name: String, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut origins = lock(&pool.0);
        let Some(origin) = origins.get(&name) else {
            return;
        };
        let is_unused = Arc::strong_count(origin) == 1;
        let mut senders = lock(&origin.senders);
        senders.retain(|(_, used)| used.elapsed() < origin.idle_timeout);
        if is_unused && senders.is_empty() {
            drop(senders);
            origins.remove(&name);
            return;
        }
    }
}

impl Origin {
    /// Returns the connection that was used last, so that the others can expire.
    pub(super) fn take(&self) -> Option<Sender> {
        let now = Instant::now();
        let mut senders = lock(&self.senders);
        loop {
            match senders.pop()? {
                (_, used) if now - used >= self.idle_timeout => {}
                (Sender::Http1(sender), _) if sender.is_ready() => {
                    return Some(Sender::Http1(sender));
                }
                (Sender::Http2(sender), _) if !sender.is_closed() => {
                    senders.push((Sender::Http2(Arc::clone(&sender)), now));
                    return Some(Sender::Http2(sender));
                }
                _ => {}
            }
        }
    }

    /// Waits until another request has freed or opened a connection.
    pub(super) async fn next_free(&self) -> Sender {
        loop {
            let added = self.added.notified();
            match self.take() {
                Some(sender) => return sender,
                None => added.await,
            }
        }
    }

    /// Keeps a connection for another request, from the time that its reply has been read to the end.
    pub(super) fn put_back(self: Arc<Self>, mut sender: http1::SendRequest<Body>) {
        if sender.is_ready() {
            return self.add(Sender::Http1(sender));
        }
        tokio::spawn(async move {
            if sender.ready().await.is_ok() {
                self.add(Sender::Http1(sender));
            }
        });
    }

    /// Makes a new HTTP/2 connection the one that later requests share.
    pub(super) fn share(&self, sender: &Arc<http2::SendRequest<Body>>) {
        let shared = (Sender::Http2(Arc::clone(sender)), Instant::now());
        *lock(&self.senders) = vec![shared];
        self.added.notify_waiters();
    }

    /// Sends no more requests on an HTTP/2 connection.
    pub(super) fn retire(&self, sender: &Arc<http2::SendRequest<Body>>) {
        let is_same = |it: &Sender| matches!(it, Sender::Http2(it) if Arc::ptr_eq(it, sender));
        lock(&self.senders).retain(|(other, _)| !is_same(other));
    }

    fn add(&self, sender: Sender) {
        lock(&self.senders).push((sender, Instant::now()));
        self.added.notify_one();
    }
}
