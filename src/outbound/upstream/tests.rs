//! Tests of when a token is renewed. The clock is moved forward between calls to a real server.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::any;
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::Upstream;
use crate::json::{self, Fields};
use crate::outbound::{
    AddressGuard, ClientCredentials, HttpClient, Proxies, Request, Tls, TokenSource,
    read_error_body,
};

const LONG_TIMEOUT: Duration = Duration::from_secs(600);

/// A token endpoint that issues `t0`, `t1` and so on, and an API that replies with the token sent.
struct Servers {
    source: Arc<TokenSource>,
    http: HttpClient,
    url: String,
    fetches: watch::Receiver<usize>,
    /// The token endpoint answers one request for each permit, and fails once this is closed.
    answers: Arc<Semaphore>,
}

impl Servers {
    async fn start(expires_in: Value, answers: usize) -> Self {
        let (count, fetches) = watch::channel(0);
        let answers = Arc::new(Semaphore::new(answers));
        let permits = Arc::clone(&answers);
        let issue = async move || {
            let token = format!("t{}", *count.borrow());
            count.send_modify(|count| *count += 1);
            let permit = permits.acquire().await;
            permit.map_err(|_| StatusCode::BAD_GATEWAY)?.forget();
            Ok::<_, StatusCode>(
                json!({"access_token": token, "expires_in": expires_in}).to_string(),
            )
        };
        let api = async |headers: HeaderMap| headers["authorization"].as_bytes()[7..].to_vec();
        let routes = axum::Router::new()
            .route("/locked", any(async || StatusCode::UNAUTHORIZED))
            .route("/token", any(issue))
            .fallback(api);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());

        let oauth2 = json!({"token_url": format!("{url}/token"), "client_id": "id", "client_secret": "hush"});
        let settings = json::raw(&json!({"oauth2": oauth2}));
        let credentials = Fields::read(&settings, ClientCredentials::read)
            .unwrap()
            .unwrap();
        assert!(!format!("{credentials:?}").contains("hush"));
        let http = HttpClient::guarded(AddressGuard::default(), Proxies::None, &Tls::default());
        Self {
            source: TokenSource::new(&credentials, http.clone()),
            http,
            url,
            fetches,
            answers,
        }
    }

    /// Returns the token that the API received, or the error.
    async fn call(&self, timeout: Duration) -> String {
        let request = Request::new(Method::GET, self.url.parse().unwrap());
        let upstream = Upstream {
            http: self.http.clone(),
            origin: request.url.origin(),
            tokens: Some(Arc::clone(&self.source)),
            timeout,
            redactor: self.source.redactor().clone(),
        };
        match upstream.send(request).await {
            Ok(response) => read_error_body(response).await,
            Err(error) => error.to_string(),
        }
    }

    async fn hundred_calls(&self) -> Vec<String> {
        join_all((0..100).map(|_| self.call(LONG_TIMEOUT))).await
    }

    fn fetches(&self) -> usize {
        *self.fetches.borrow()
    }

    async fn fetch_arrived(&self, count: usize) {
        self.fetches
            .clone()
            .wait_for(|&it| it >= count)
            .await
            .unwrap();
    }
}

async fn advance_clock(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_hundred_calls_at_once_after_an_expiry_share_one_fetch() {
    for (expires_in, lifetime) in [
        (json!(3600), 3600),
        (json!("7200"), 7200),
        (Value::Null, 300),
    ] {
        let servers = Servers::start(expires_in, 9).await;
        assert_eq!(servers.hundred_calls().await, ["t0"; 100]);
        advance_clock(lifetime / 2).await;
        assert_eq!(servers.hundred_calls().await, ["t0"; 100]);
        assert_eq!(servers.fetches(), 1);
        advance_clock(lifetime / 2).await;
        assert_eq!(servers.hundred_calls().await, ["t1"; 100]);
        assert_eq!(servers.fetches(), 2);
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires_and_no_call_waits_for_that() {
    let servers = Servers::start(json!(3600), 1).await;
    assert_eq!(servers.call(LONG_TIMEOUT).await, "t0");
    advance_clock(3540).await;
    assert_eq!(servers.hundred_calls().await, ["t0"; 100]);
    servers.fetch_arrived(2).await;
    servers.answers.add_permits(1);
    while servers.call(LONG_TIMEOUT).await != "t1" {}
    assert_eq!(servers.fetches(), 2);
}

#[tokio::test]
async fn a_failed_renewal_fails_no_call_until_the_token_has_expired() {
    let servers = Servers::start(json!(3600), 1).await;
    assert_eq!(servers.call(LONG_TIMEOUT).await, "t0");
    servers.answers.close();
    advance_clock(3540).await;
    assert_eq!(servers.hundred_calls().await, ["t0"; 100]);
    servers.fetch_arrived(2).await;
    assert_eq!(servers.hundred_calls().await, ["t0"; 100]);

    advance_clock(60).await;
    let fetches = servers.fetches();
    for error in servers.hundred_calls().await {
        assert!(error.ends_with("it answered 502 Bad Gateway"), "{error}");
    }
    assert_eq!(servers.fetches(), fetches + 1);
}

#[tokio::test]
async fn a_call_that_runs_out_of_time_names_the_endpoint_and_its_fetch_serves_the_next() {
    let servers = Servers::start(json!(3600), 0).await;
    let wait = async {
        servers.fetch_arrived(1).await;
        advance_clock(2).await;
    };
    let (error, ()) = tokio::join!(servers.call(Duration::from_secs(2)), wait);
    let expected = "/token (oauth2.token_url): it did not answer within 1.8 s";
    assert!(error.ends_with(expected), "{error}");
    servers.answers.add_permits(1);
    assert_eq!(
        (&*servers.call(LONG_TIMEOUT).await, servers.fetches()),
        ("t0", 1)
    );
}

#[tokio::test]
async fn a_fetch_that_gets_no_answer_ends_so_that_another_can_start_after_a_pause() {
    let servers = Servers::start(json!(3600), 0).await;
    let wait = async {
        servers.fetch_arrived(1).await;
        advance_clock(10).await;
    };
    let (error, ()) = tokio::join!(servers.call(LONG_TIMEOUT), wait);
    assert!(error.ends_with("within 10.0 s"), "{error}");
    servers.answers.add_permits(2);
    assert_eq!(servers.call(LONG_TIMEOUT).await, error);
    advance_clock(1).await;
    assert_eq!(servers.call(LONG_TIMEOUT).await, "t1");
}

#[tokio::test]
async fn a_401_renews_the_token_again_once_the_pause_after_a_useless_renewal_is_over() {
    let mut servers = Servers::start(json!(3600), 9).await;
    servers.url += "/locked";
    for (seconds, fetches) in [(0, 2), (20, 2), (10, 3), (1, 3)] {
        advance_clock(seconds).await;
        servers.hundred_calls().await;
        assert_eq!(servers.fetches(), fetches);
    }
}
