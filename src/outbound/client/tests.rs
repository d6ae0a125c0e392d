//! Tests of what the client sends, and of how it reuses connections.

use std::time::Duration;

use hyper::Method;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::PRODUCT;
use crate::outbound::{HttpClient, Proxies, Request, SendError, SendFailure, Tls, read_error_body};

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
const TLS_HANDSHAKE: u8 = 22;

struct Fixture {
    client: HttpClient,
    listener: TcpListener,
}

impl Fixture {
    /// A trusted client keeps its connections for longer than any test takes.
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = HttpClient::trusted(Proxies::None, &Tls::default());
        Self { client, listener }
    }

    async fn get(&self) -> Result<String, SendError> {
        let url = format!("http://{}/", self.listener.local_addr().unwrap());
        Ok(read_error_body(self.client.send(get(&url)).await?).await)
    }

    /// Makes a call that is answered on a new connection, and returns the server's end of that.
    async fn get_on_new_connection(&self) -> TcpStream {
        let serve = async {
            let (mut stream, _) = self.listener.accept().await.unwrap();
            answer(&mut stream, REPLY).await;
            stream
        };
        let (stream, reply) = tokio::join!(serve, self.get());
        assert_eq!(reply.unwrap(), "ok");
        stream
    }
}

/// Returns the lines of the request's head.
async fn answer(stream: &mut TcpStream, reply: &[u8]) -> Vec<String> {
    let mut lines = BufReader::new(&mut *stream).lines();
    let mut head = Vec::new();
    while let Some(line) = lines.next_line().await.unwrap().filter(|it| !it.is_empty()) {
        head.push(line);
    }
    stream.write_all(reply).await.unwrap();
    head
}

fn get(url: &str) -> Request {
    Request::new(Method::GET, url.parse().unwrap())
}

#[tokio::test]
async fn a_request_names_the_router_and_follows_no_redirect() {
    let Fixture { client, listener } = Fixture::new().await;
    let host = format!("localhost:{}", listener.local_addr().unwrap().port());
    let redirect = b"HTTP/1.1 302 Found\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n";
    let serve = async { answer(&mut listener.accept().await.unwrap().0, redirect).await };
    let (head, reply) = tokio::join!(serve, client.send(get(&format!("http://{host}/a b?c=d#e"))));
    assert_eq!(reply.unwrap().status(), 302);
    let expected =
        format!("GET /a%20b?c=d HTTP/1.1|user-agent: {PRODUCT}|accept: */*|host: {host}");
    assert_eq!(head.join("|"), expected);
}

#[tokio::test]
async fn a_failure_is_reported_by_its_cause_and_without_its_url() {
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/?key=secret", not_listening.local_addr().unwrap());
    let error = Fixture::new()
        .await
        .client
        .send(get(&url))
        .await
        .unwrap_err();
    assert_eq!(error.kind, SendFailure::Unreachable);
    let cause = error.to_string();
    assert!(
        cause.contains("refused") && !cause.contains("secret"),
        "{cause}"
    );
}

#[tokio::test]
async fn an_https_url_is_never_called_without_tls() {
    let Fixture { client, listener } = Fixture::new().await;
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let first_byte = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
    let (first_byte, reply) = tokio::join!(first_byte, client.send(get(&url)));
    assert_eq!((first_byte, reply.is_err()), (TLS_HANDSHAKE, true));
}

#[tokio::test]
async fn a_proxy_gets_its_credentials_and_either_the_whole_url_or_a_request_for_a_tunnel() {
    let listener = Fixture::new().await.listener;
    let proxy = format!("http://me:p%40ss@{}", listener.local_addr().unwrap());
    let client = HttpClient::trusted(Proxies::fixed(&proxy.parse().unwrap()), &Tls::default());
    for (url, first_line) in [
        (
            "http://localhost:1/a?b",
            "GET http://localhost:1/a?b HTTP/1.1",
        ),
        ("https://localhost:1/a?b", "CONNECT localhost:1 HTTP/1.1"),
    ] {
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            if url.starts_with("http:") {
                return answer(&mut stream, REPLY).await;
            }
            let head = answer(&mut stream, b"HTTP/1.1 200 OK\r\n\r\n").await;
            assert_eq!(stream.read_u8().await.unwrap(), TLS_HANDSHAKE);
            head
        };
        let (head, _) = tokio::join!(serve, client.send(get(url)));
        assert_eq!(head[0], first_line);
        let credentials = |line: &String| line.ends_with("uthorization: Basic bWU6cEBzcw==");
        assert!(head.iter().any(credentials), "{head:?}");
    }
}

#[tokio::test]
async fn a_connection_is_reused_until_the_server_closes_it() {
    let fixture = Fixture::new().await;
    let mut stream = fixture.get_on_new_connection().await;
    let (_, reply) = tokio::join!(answer(&mut stream, REPLY), fixture.get());
    assert_eq!(reply.unwrap(), "ok");
    stream.shutdown().await.unwrap();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    fixture.get_on_new_connection().await;
}

#[tokio::test]
async fn a_request_that_the_server_has_read_is_not_sent_again() {
    let fixture = Fixture::new().await;
    let mut stream = fixture.get_on_new_connection().await;
    let hang_up = async move { answer(&mut stream, b"").await };
    let (_, reply) = tokio::join!(hang_up, fixture.get());
    assert!(reply.unwrap_err().may_have_arrived());
}

#[tokio::test]
async fn an_idle_connection_is_closed_without_another_call() {
    let fixture = Fixture::new().await;
    let mut stream = fixture.get_on_new_connection().await;
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(3600)).await;
    tokio::time::resume();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    fixture.get_on_new_connection().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_freed_connection_serves_a_call_whose_own_is_not_accepted() {
    let fixture = Fixture::new().await;
    let mut stream = fixture.get_on_new_connection().await;
    // With its backlog full, the server ignores further attempts to connect.
    socket2::SockRef::from(&fixture.listener).listen(0).unwrap();
    let _waiting = TcpStream::connect(fixture.listener.local_addr().unwrap()).await;
    let serve = async {
        answer(&mut stream, REPLY).await;
        answer(&mut stream, REPLY).await;
    };
    let (first, second, ()) = tokio::join!(fixture.get(), fixture.get(), serve);
    assert_eq!([first.unwrap(), second.unwrap()], ["ok", "ok"]);
}
