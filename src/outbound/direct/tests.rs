//! Tests of how the direct client reuses connections.

use std::time::Duration;

use reqwest::{Method, Request};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::outbound::{HttpClient, SendError, Tls, read_error_body};

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

struct Fixture {
    client: HttpClient,
    listener: TcpListener,
}

impl Fixture {
    /// A model's client keeps its connections for longer than any test takes.
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let client = HttpClient::for_model(url.parse().ok().as_ref(), &Tls::default()).unwrap();
        Self { client, listener }
    }

    async fn get(&self) -> Result<String, SendError> {
        let url = format!("http://{}/", self.listener.local_addr().unwrap());
        let request = Request::new(Method::GET, url.parse().unwrap());
        Ok(read_error_body(self.client.send(request).await?).await)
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

async fn answer(stream: &mut TcpStream, reply: &[u8]) {
    let mut lines = BufReader::new(&mut *stream).lines();
    while !lines.next_line().await.unwrap().unwrap().is_empty() {}
    stream.write_all(reply).await.unwrap();
}

#[tokio::test]
async fn a_connection_is_reused_until_the_server_closes_it() {
    let fixture = Fixture::new().await;
    let mut stream = fixture.get_on_new_connection().await;
    let ((), reply) = tokio::join!(answer(&mut stream, REPLY), fixture.get());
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
    let ((), reply) = tokio::join!(hang_up, fixture.get());
    assert!(reply.unwrap_err().is_disconnect());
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
