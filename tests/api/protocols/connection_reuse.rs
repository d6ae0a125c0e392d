//! Tests that calls reuse their connections, although a reply ends later than its last event.

use std::collections::HashSet;
use std::convert::Infallible;

use axum::body::Body;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::peers::{KINDS, Kind, Peer};
use super::{serving, streamed};
use crate::support::{Mock, Seen, TestApp};

const CALLS: usize = 30;

/// Relays requests to `url`, and ends each body in a write of its own. If the router has no need to
/// wait for that end, it comes only with the next request.
async fn relay(url: &str) -> Mock {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let (client, url) = (client.build().unwrap(), url.to_owned());
    let latest = watch::Sender::new(0);
    Mock::start(move |seen: Seen| {
        latest.send_replace(seen.number);
        let mut latest = latest.subscribe();
        let request = client.request(seen.method.parse().unwrap(), format!("{url}{}", seen.path));
        let request = request.headers(seen.headers).body(seen.text);
        async move {
            let reply = request.send().await.unwrap();
            let (status, mut headers) = (reply.status(), reply.headers().clone());
            let is_stream = headers.remove("content-length").is_none();
            let is_late = (is_stream && seen.path != "/run_sse")
                || seen.method == "DELETE"
                || status == 202
                || headers.contains_key("x-agent-status");
            let data = stream::iter([reply.bytes().await.unwrap()]);
            let end = stream::once(async move {
                tokio::task::yield_now().await;
                latest
                    .wait_for(|it| !is_late || *it > seen.number)
                    .await
                    .ok();
            });
            let body = data.chain(end.filter_map(async |()| None));
            let mut response = Response::new(Body::from_stream(body.map(Ok::<_, Infallible>)));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            response
        }
    })
    .await
}

/// Makes plain and streamed calls in turn, and returns their results' statuses.
async fn call_repeatedly(app: &TestApp, agent: &str) -> HashSet<Value> {
    let request = json!({"input": "hi", "agent": agent});
    let mut statuses = HashSet::new();
    for _ in 0..CALLS / 2 {
        let plain = app.post("/route", request.clone()).await.json;
        let (.., last) = streamed(app, request.clone()).await;
        statuses.extend([plain, last].map(|reply| reply["results"][0]["status"].clone()));
    }
    statuses
}

/// A few connections are in use at once, and a busy machine may let some expire.
fn assert_reused(relay: &Mock, agent: &str) {
    let connections: HashSet<_> = relay.seen().iter().map(|seen| seen.client).collect();
    let count = connections.len();
    assert!(count < CALLS / 2, "{agent}: {count} connections");
}

#[tokio::test]
async fn every_protocol_reuses_its_connections() {
    for kind in KINDS {
        let peer = Peer::start(kind).await;
        let (relay, mut record) = (relay(&peer.url).await, peer.record());
        let path = if kind == Kind::Openai { "/v1" } else { "" };
        record["url"] = format!("{}{path}", relay.url).into();
        let (app, _model) = serving("", record).await;
        let statuses = call_repeatedly(&app, &peer.name()).await;
        assert_eq!(statuses, [json!("ok")].into(), "{kind:?}");
        assert_reused(&relay, &peer.name());
    }
}

#[tokio::test]
async fn an_http_agents_connection_is_reused_whether_it_answers_or_declines() {
    let agents = Mock::agents().await;
    for (name, status) in [("billing", "ok"), ("decline", "declined")] {
        let relay = relay(&agents.url).await;
        let (app, _model) = serving("", relay.named(&[name])).await;
        assert_eq!(call_repeatedly(&app, name).await, [json!(status)].into());
        assert_reused(&relay, name);
    }
}
