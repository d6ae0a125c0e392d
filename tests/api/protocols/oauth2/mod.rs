//! Tests of calls with OAuth 2.0 client credentials, to agents of every protocol and to models.

mod failures;
mod storage;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::gateway::{guarding, through};
use super::peers::{Kind, Peer, card, status};
use super::{failure, message, serving, streamed};
use crate::support::{Mock, Model, Seen, TestApp, json_reply};

const SECRET: &str = "hush hush/+:secret";
/// The id `router` and [`SECRET`], form-encoded and then in base64.
const BASIC: &str = "Basic cm91dGVyOmh1c2graHVzaCUyRiUyQiUzQXNlY3JldA==";
const TOKEN_PREFIX: &str = "opaque/Tok+en=";

/// An authorisation server that numbers its tokens from 0.
struct Issuer {
    server: Mock,
    /// Tokens with a lower number are revoked.
    first_valid: Arc<AtomicUsize>,
}

impl Issuer {
    async fn start() -> Self {
        let server = Mock::start(async |seen: Seen| {
            if seen.header("authorization") != Some(BASIC) {
                return status(401, json!({"error": "invalid_client"}));
            }
            let token = format!("{TOKEN_PREFIX}{}", seen.number);
            json_reply(json!({"access_token": token, "token_type": "Bearer", "expires_in": 3600}))
        });
        Self {
            server: server.await,
            first_valid: Arc::default(),
        }
    }

    fn fetches(&self) -> usize {
        self.server.seen().len()
    }

    fn revoke_all(&self) {
        self.first_valid.store(self.fetches(), SeqCst);
    }

    /// Starts a gateway that lets only requests with a valid token through to `server`.
    async fn protect(&self, server: &Mock) -> Mock {
        let first_valid = Arc::clone(&self.first_valid);
        let refuse = move |seen: &Seen| {
            let token = seen.header("authorization").unwrap_or_default();
            let number = token.strip_prefix(&format!("Bearer {TOKEN_PREFIX}"));
            let is_valid = number.is_some_and(|it| first_valid.load(SeqCst) <= it.parse().unwrap());
            (!is_valid).then(|| status(401, json!({"error": format!("bad: {token}")})))
        };
        guarding(server, refuse).await
    }
}

fn oauth2(issuer: &Mock) -> Value {
    let token_url = format!("{}/token", issuer.url);
    json!({"token_url": token_url, "client_id": "router", "client_secret": SECRET})
}

fn oauth2_toml(issuer: &Mock) -> String {
    let url = &issuer.url;
    format!(
        "oauth2 = {{ token_url = '{url}/token', client_id = 'router', client_secret = '{SECRET}' }}\n"
    )
}

fn agent(server: &Mock, issuer: &Mock) -> Value {
    json!({"name": "a", "url": format!("{}/a", server.url), "oauth2": oauth2(issuer)})
}

#[track_caller]
fn assert_no_secret(text: &str) {
    for secret in ["hush", &BASIC[6..30], "opaque"] {
        assert!(!text.contains(secret), "{secret} is in {text:.2000}");
    }
}

#[tokio::test]
async fn every_protocol_sends_the_token_with_each_request_and_renews_it_after_a_401() {
    let (issuer, model) = (Issuer::start().await, Model::start().await);
    let app = TestApp::start(&model.config()).await;
    let mut servers = Vec::new();
    for peer in Peer::all().await {
        let gateway = issuer.protect(&peer).await;
        let mut record = through(&gateway, &peer, peer.record());
        record["oauth2"] = oauth2(&issuer.server);
        app.register(record).await;
        let request = json!({"input": "hi", "agent": peer.name()});
        assert_eq!(app.route(request).await["output"], "got: hi");
        servers.push((peer, gateway));
    }
    assert_eq!(issuer.fetches(), 1, "the same credentials share a token");
    for (peer, _) in &servers {
        issuer.revoke_all();
        let request = json!({"input": "again", "agent": peer.name()});
        assert_eq!(streamed(&app, request).await.0.concat(), "got: again");
        let runs = peer
            .seen()
            .into_iter()
            .filter(|it| it.text.contains("again"));
        assert_eq!(runs.count(), 1, "{:?}", peer.kind);
    }
}

#[tokio::test]
async fn the_token_request_follows_rfc_6749() {
    let (issuer, server) = (Issuer::start().await, Mock::agents().await);
    let mut record = agent(&server, &issuer.server);
    record["oauth2"]["scope"] = "read write".into();
    record["oauth2"]["audience"] = "https://api/".into();
    record["oauth2"]["resource"] = "https://api/mcp".into();
    record["oauth2"]["client_secret"] = format!("{SECRET}\n").into();
    record["headers"] = json!({"x-key": "for the agent"});
    let (app, _model) = serving("", record).await;
    app.route(json!({"input": "hi"})).await;
    let seen = issuer.server.last();
    assert_eq!((&*seen.method, &*seen.path), ("POST", "/token"));
    assert_eq!(
        seen.text,
        "grant_type=client_credentials&scope=read+write&audience=https%3A%2F%2Fapi%2F\
         &resource=https%3A%2F%2Fapi%2Fmcp"
    );
    let form = Some("application/x-www-form-urlencoded");
    assert_eq!(
        (seen.header("content-type"), seen.header("x-key")),
        (form, None)
    );
    let token = format!("Bearer {TOKEN_PREFIX}0");
    assert_eq!(server.last().header("authorization"), Some(&*token));
}

#[tokio::test]
async fn a_server_that_wants_the_secret_in_the_body_gets_it_there_from_then_on() {
    let picky = Mock::start(async |seen: Seen| {
        let form =
            "grant_type=client_credentials&client_id=router&client_secret=hush+hush%2F%2B%3Asecret";
        if seen.text != form || seen.header("authorization").is_some() {
            return status(400, json!({"message": "missing client id"}));
        }
        json_reply(json!({"access_token": format!("{TOKEN_PREFIX}{}", seen.number)}))
    });
    let issuer = Issuer {
        server: picky.await,
        first_valid: Arc::default(),
    };
    let server = Mock::agents().await;
    let gateway = issuer.protect(&server).await;
    let (app, _model) = serving("", agent(&gateway, &issuer.server)).await;
    for fetches in [2, 3] {
        assert_eq!(
            app.route(json!({"input": "hi"})).await["output"],
            "a answers"
        );
        assert_eq!(issuer.fetches(), fetches);
        issuer.revoke_all();
    }
}

#[tokio::test]
async fn a_hundred_requests_at_once_cause_one_fetch_for_the_agent_and_one_for_the_model() {
    let (for_agent, for_model) = (Issuer::start().await, Issuer::start().await);
    let (server, model) = (Mock::agents().await, Model::start().await);
    let gateway = for_agent.protect(&server).await;
    let model_gateway = for_model.protect(&model).await;
    let config = Model::config_for(&model_gateway) + &oauth2_toml(&for_model.server);
    let app = TestApp::start(&config).await;
    app.register(agent(&gateway, &for_agent.server)).await;
    app.register(server.named(&["b"])).await;
    for round in 1..=2 {
        let requests = (0..100).map(|n| app.route(json!({"input": format!("a=0.9 {round} {n}")})));
        for reply in join_all(requests).await {
            assert_eq!(reply["output"], "a answers");
        }
        assert_eq!((for_agent.fetches(), for_model.fetches()), (round, round));
        assert_eq!(
            (server.seen().len(), model.seen().len()),
            (100 * round, 100 * round)
        );
        for_agent.revoke_all();
        for_model.revoke_all();
    }
}

#[tokio::test]
async fn a_second_401_is_the_result() {
    let (issuer, server) = (Issuer::start().await, Mock::agents().await);
    issuer.first_valid.store(usize::MAX, SeqCst);
    let gateway = issuer.protect(&server).await;
    let config = Model::config_for(&gateway) + &oauth2_toml(&issuer.server);
    let app = TestApp::start(&config).await;
    app.register(agent(&gateway, &issuer.server)).await;
    let error = failure(&app, json!({"input": "hi", "agent": "a"})).await;
    assert_eq!(error["status"], 401);
    assert!(
        message(&error).contains("bad: Bearer <redacted>"),
        "{error}"
    );
    assert_eq!((gateway.seen().len(), issuer.fetches()), (2, 2));

    app.register(server.named(&["b"])).await;
    let reply = app.post("/route", json!({"input": "hi"})).await;
    let expected = "401: bad: Bearer <redacted>; check the scope, audience and resource of oauth2";
    assert!(
        reply.problem(502, "decision_failed").contains(expected),
        "{}",
        reply.text
    );
    assert_eq!((gateway.seen().len(), issuer.fetches()), (4, 4));
}

#[tokio::test]
async fn the_token_does_not_follow_a_card_to_another_origin() {
    let (issuer, peer) = (Issuer::start().await, Peer::start(Kind::A2a).await);
    let mut card = card(Kind::A2a);
    card["supportedInterfaces"][0]["url"] = format!("{}/a2a", peer.url).into();
    let directory = Mock::start(move |_| std::future::ready(json_reply(card.clone()))).await;
    let url = format!("{}/card.json", directory.url);
    let record = json!({"protocol": "a2a", "url": url, "oauth2": oauth2(&issuer.server)});
    let (app, _model) = serving("", record).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
    assert!(directory.last().header("authorization").is_some());
    assert_eq!(peer.last().header("authorization"), None);
}

/// Repeats the request's token in the way that the input asks for.
fn echo(seen: &Seen) -> Response {
    let token = seen.header("authorization").unwrap();
    match seen.json["input"].as_str().unwrap() {
        "text" => format!("you sent {token}.").into_response(),
        "escaped" => json!({"sent": token})
            .to_string()
            .replace('/', r"\/")
            .into_response(),
        "pieces" => {
            let bytes = Vec::from(token)
                .into_iter()
                .map(|byte| std::io::Result::Ok(vec![byte]));
            axum::body::Body::from_stream(futures_util::stream::iter(bytes)).into_response()
        }
        _ => status(403, json!(format!("{}... is not allowed", &token[..19]))),
    }
}

#[tokio::test]
async fn a_token_that_an_agent_echoes_is_in_no_reply_or_log() {
    let (issuer, model) = (Issuer::start().await, Model::start().await);
    let server = Mock::start(async |seen: Seen| echo(&seen)).await;
    let app = TestApp::start_with(&model.config(), &[("RUST_LOG", "trace")]).await;
    app.register(agent(&server, &issuer.server)).await;
    for (input, expected) in [
        ("text", json!("you sent Bearer <redacted>.")),
        ("escaped", json!({"sent": "Bearer <redacted>"})),
        ("pieces", json!("Bearer <redacted>")),
    ] {
        assert_eq!(app.route(json!({"input": input})).await["output"], expected);
        let (deltas, _, done) = streamed(&app, json!({"input": input})).await;
        assert_eq!(done["output"], expected);
        assert_no_secret(&deltas.concat());
    }
    let refusal = app.post("/route", json!({"input": "its start"})).await;
    assert!(
        refusal.text.contains("Bearer <redacted>... is not"),
        "{}",
        refusal.text
    );
    assert_no_secret(&refusal.text);
    for path in ["/agents", "/decisions", "/metrics"] {
        assert_no_secret(&app.get(path).await.text);
    }
    assert_no_secret(&app.log_with(refusal.header("x-request-id")).await);
}
