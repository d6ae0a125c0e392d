//! A mock gateway in front of another mock, which may refuse a request or change the reply.

use axum::body::Body;
use axum::response::Response;

use crate::support::{Mock, Seen};

/// Sends the request on to the server at `url`, and returns its whole reply.
pub async fn forward(url: &str, seen: &Seen) -> Response<Vec<u8>> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let request = client
        .build()
        .unwrap()
        .request(seen.method.parse().unwrap(), format!("{url}{}", seen.path))
        .headers(seen.headers.clone())
        .body(seen.text.clone());
    let reply = request.send().await.unwrap();
    let mut response = Response::new(Vec::new());
    *response.status_mut() = reply.status();
    *response.headers_mut() = reply.headers().clone();
    for framing in ["content-length", "transfer-encoding"] {
        response.headers_mut().remove(framing);
    }
    *response.body_mut() = reply.bytes().await.unwrap().into();
    response
}

/// Starts a gateway that replies with `instead`, or forwards the request if that returns `None`.
pub async fn guarding(
    server: &Mock,
    instead: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static,
) -> Mock {
    let url = server.url.clone();
    Mock::start(move |seen: Seen| {
        let (url, refusal) = (url.clone(), instead(&seen));
        async move {
            match refusal {
                Some(refusal) => refusal,
                None => forward(&url, &seen).await.map(Body::from),
            }
        }
    })
    .await
}

/// Returns the record of an agent on `server`, changed to go through `gateway`.
pub fn through(gateway: &Mock, server: &Mock, mut record: serde_json::Value) -> serde_json::Value {
    let url = record["url"].as_str().unwrap();
    record["url"] = url.replace(&server.url, &gateway.url).into();
    record
}
