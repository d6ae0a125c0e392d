//! Resolves host names.
//!
//! The system's resolver blocks a thread and cannot be cancelled. Lookups therefore run on threads
//! of their own, not in tokio's blocking pool, and concurrent lookups of one name share a thread.
//! A name server that never answers then holds one thread for each of its names, and nothing else.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::SendFailure::{Local, Unreachable};
use super::send_error::is_exhaustion;
use super::single_flight::Flight;
use super::{SendError, SingleFlight, guard};

/// How many different names are looked up at once. A waiting thread uses little memory, and this
/// many are needed only when hundreds of names get no answer.
const MAX_LOOKUPS: usize = 512;
/// Lookups that are answered take milliseconds, so after this long the threads are all stuck.
const MAX_WAIT_FOR_THREAD: Duration = Duration::from_secs(2);

type Addresses = Result<Vec<SocketAddr>, SendError>;
type Lookup = Result<std::vec::IntoIter<SocketAddr>, SendError>;

pub(super) struct Resolver {
    resolve: Box<dyn Fn(&str) -> Addresses + Send + Sync>,
    pending: SingleFlight<String, Lookup>,
    threads: Semaphore,
}

impl Resolver {
    /// The guard checks the same addresses that are then connected to, which prevents DNS rebinding.
    pub(super) fn system(is_guarded: bool) -> Arc<Self> {
        Self::new(move |name| {
            let mut addresses = ask_system(name)?;
            if is_guarded {
                let allowed = guard::filter_allowed(addresses);
                addresses = allowed.map_err(|rule| SendError::new(Unreachable, rule))?;
            }
            Ok(without_unroutable(addresses))
        })
    }

    fn new(resolve: impl Fn(&str) -> Addresses + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            resolve: Box::new(resolve),
            pending: SingleFlight::new(),
            threads: Semaphore::new(MAX_LOOKUPS),
        })
    }

    pub(super) fn look_up(self: &Arc<Self>, name: &str) -> Flight<Lookup> {
        let start = || Arc::clone(self).on_own_thread(name.to_owned());
        self.pending.join_detached(name.to_owned(), start)
    }

    async fn on_own_thread(self: Arc<Self>, name: String) -> Lookup {
        let permit = timeout(MAX_WAIT_FOR_THREAD, self.threads.acquire()).await;
        let _permit = permit.map_err(|_| {
            let cause = format!("{MAX_LOOKUPS} other host names are waiting for a name server");
            SendError::new(Local, cause)
        })?;
        let (sender, addresses) = oneshot::channel();
        let resolver = Arc::clone(&self);
        let thread = std::thread::Builder::new().name("router-dns".into());
        let spawned = thread.spawn(move || sender.send((resolver.resolve)(&name)));
        spawned.map_err(|it| SendError::new(Local, format!("no thread for a lookup: {it}")))?;
        let addresses = addresses.await.map_err(|it| SendError::new(Local, it))?;
        Ok(addresses?.into_iter())
    }
}

fn ask_system(name: &str) -> Addresses {
    let error = match (name, 0).to_socket_addrs() {
        Ok(addresses) => return Ok(addresses.collect()),
        Err(error) => error,
    };
    // A resolver that cannot open a file or a socket may report only that the name is unknown.
    // The cause is then left in `errno`, or shows when another file is opened.
    let causes = [Some(io::Error::last_os_error()), io::pipe().err()];
    let mut causes = causes.iter().flatten().chain([&error]);
    // The resolver's own test for IPv6 leaves this code behind on a machine that has none.
    let is_local = |cause: &&io::Error| {
        is_exhaustion(cause) && cause.kind() != io::ErrorKind::AddrNotAvailable
    };
    Err(match causes.find(is_local) {
        Some(cause) => SendError::new(Local, cause),
        None => SendError::new(Unreachable, &error),
    })
}

/// Removes the IPv6 addresses that this machine cannot reach, if there is an IPv4 address to use.
/// Connecting to one fails with the same error as running out of ports, and that error would hide
/// the server's own failure at its IPv4 address. Connecting a UDP socket sends nothing.
fn without_unroutable(mut addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let has_route = |mut address: SocketAddr| {
        // Some systems refuse to connect to port 0.
        address.set_port(80);
        UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).is_ok_and(|udp| udp.connect(address).is_ok())
    };
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(|&address| address.is_ipv4() || has_route(address));
    }
    addresses
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use futures_util::FutureExt;

    use super::*;

    /// Gives loopback for every name, but holds back names that start with `silent` while `silence`
    /// is locked.
    #[derive(Default)]
    struct NameServer {
        silence: RwLock<()>,
        questions: AtomicUsize,
    }

    fn resolver(server: &Arc<NameServer>) -> Arc<Resolver> {
        let server = Arc::clone(server);
        Resolver::new(move |name| {
            server.questions.fetch_add(1, Relaxed);
            if name.starts_with("silent") {
                drop(server.silence.read());
            }
            Ok(vec![([127, 0, 0, 1], 0).into()])
        })
    }

    fn runtime() -> tokio::runtime::Builder {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().max_blocking_threads(1);
        builder
    }

    #[test]
    fn a_silent_name_holds_one_thread_and_delays_neither_other_names_nor_blocking_work() {
        let server = Arc::default();
        let resolver = resolver(&server);
        let silence = server.silence.write().unwrap();
        runtime().build().unwrap().block_on(async {
            for _ in 0..2 * MAX_LOOKUPS {
                let abandoned = tokio::task::unconstrained(resolver.look_up("silent"));
                assert!(abandoned.now_or_never().is_none());
            }
            let mut waiting = resolver.look_up("silent");
            assert!(futures_util::poll!(&mut waiting).is_pending());
            assert_eq!(resolver.look_up("other").await.unwrap().count(), 1);
            tokio::task::spawn_blocking(|| ()).await.unwrap();

            drop(silence);
            assert_eq!(waiting.await.unwrap().count(), 1);
            assert_eq!(server.questions.load(Relaxed), 2);
            assert_eq!(resolver.look_up("silent").await.unwrap().count(), 1);
            assert_eq!(server.questions.load(Relaxed), 3);
        });
    }

    #[test]
    fn a_lookup_that_gets_no_thread_fails_as_the_routers_own_fault() {
        let server = Arc::default();
        let resolver = resolver(&server);
        resolver.threads.forget_permits(MAX_LOOKUPS - 1);
        let _silence = server.silence.write().unwrap();
        let runtime = runtime().start_paused(true).build().unwrap();
        runtime.block_on(async {
            assert!(resolver.look_up("silent").now_or_never().is_none());
            let error = resolver.look_up("other").await.err().unwrap();
            assert_eq!(error.kind, Local, "{error}");
        });
    }
}
