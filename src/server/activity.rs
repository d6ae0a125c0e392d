//! What a connection is waiting for. Its own task records this, and the pool reads it to choose
//! which connections to close.

use std::sync::Mutex;
use std::time::Instant;

use crate::mutex::lock;

/// What the client has yet to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Awaited {
    /// Send the headers of its first or next request.
    Headers,
    /// Send more of a request's body.
    Body,
    /// Read more of a reply.
    Read,
    /// Close its end of the connection.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Wait {
    pub awaited: Awaited,
    pub since: Instant,
}

impl Wait {
    fn begin(awaited: Awaited) -> Self {
        let since = Instant::now();
        Self { awaited, since }
    }

    /// Whether the connection can be closed without cutting off a request or a reply.
    pub(super) fn is_idle(self) -> bool {
        matches!(self.awaited, Awaited::Headers | Awaited::Close)
    }
}

pub(super) struct Activity(Mutex<Waits>);

/// The two directions are separate because hyper is done with a reply before it has all been sent.
struct Waits {
    incoming: Option<Wait>,
    outgoing: Option<Wait>,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Waits {
            incoming: Some(Wait::begin(Awaited::Headers)),
            outgoing: None,
        }))
    }

    /// Returns `None` while the client is waiting for the server.
    pub(super) fn current_wait(&self) -> Option<Wait> {
        let waits = lock(&self.0);
        waits.outgoing.or(waits.incoming)
    }

    /// Starts a wait, unless the same one is already under way.
    pub(super) fn begin_wait(&self, awaited: Awaited) {
        let mut waits = lock(&self.0);
        let wait = waits.direction(awaited);
        if wait.is_none_or(|wait| wait.awaited != awaited) {
            *wait = Some(Wait::begin(awaited));
        }
    }

    pub(super) fn end_wait(&self, awaited: Awaited) {
        let mut waits = lock(&self.0);
        let wait = waits.direction(awaited);
        wait.take_if(|wait| wait.awaited == awaited);
    }
}

impl Waits {
    fn direction(&mut self, awaited: Awaited) -> &mut Option<Wait> {
        match awaited {
            Awaited::Read => &mut self.outgoing,
            Awaited::Headers | Awaited::Body | Awaited::Close => &mut self.incoming,
        }
    }
}
