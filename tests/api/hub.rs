//! Tests of the variables that control the encoder's download, against a mock hub.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{Mock, Ran, Seen, command};

const TOKEN: &str = "hf_not-to-be-shown";
/// The mock's files are no real encoder, so this error shows that the router obtained them both.
const GOT_THE_FILES: &str = "no usable tokenizer";

/// Returns the command for a server with its cache in `home` and everything logged.
fn serve(home: &TempDir, hub: &Mock) -> Command {
    let mut command = command();
    command
        .args(["serve", "--listen", "127.0.0.1:0"])
        .current_dir(home.path())
        .env_remove("HF_TOKEN")
        .env_remove("HF_HUB_OFFLINE")
        .env("HOME", home.path())
        .env("XDG_CACHE_HOME", home.path())
        .env("HF_ENDPOINT", &hub.url)
        .env("ROUTER_MODEL", "acme/encoder")
        .env("RUST_LOG", "trace");
    command
}

/// Starts a server that is expected to fail.
async fn start(home: &TempDir, hub: &Mock, env: &[(&str, &str)]) -> Ran {
    let ran = Ran::of(serve(home, hub).envs(env.iter().copied()), b"").await;
    assert_ne!(ran.code, 0);
    assert!(!ran.stdout.contains(TOKEN) && !ran.stderr.contains(TOKEN));
    ran
}

#[cfg(unix)]
#[tokio::test]
async fn during_a_download_the_server_is_alive_but_not_ready_and_can_be_stopped() {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, BufReader};

    use crate::support::{Reply, soon};

    let home = tempfile::tempdir().unwrap();
    let hub = Mock::start(async |_| std::future::pending::<StatusCode>().await).await;
    let mut server = serve(&home, &hub);
    server.env("RUST_LOG", "decision_router=debug");
    let mut server = server.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let address = loop {
        let line = soon(log.next_line()).await.unwrap().unwrap();
        if let Some((_, address)) = line.split_once(" address=") {
            break address.to_owned();
        }
    };
    hub.arrived(1).await;

    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.build().unwrap();
    let url = |path| format!("http://{address}{path}");
    Reply::to(client.get(url("/healthz"))).await.expect(200);
    let route = client.post(url("/route")).body(r#"{"input": "Hello"}"#);
    for request in [client.get(url("/readyz")), route] {
        let reply = Reply::to(request).await;
        assert_eq!(reply.header("retry-after"), "1");
        assert_eq!(reply.header("connection"), "close");
        assert!(reply.problem(503, "starting").contains("still starting"));
    }
    let list = ["agents", "list", "--server", &address];
    let listed = Ran::of(command().args(list), b"").await;
    listed.exits(5).says("still starting");

    let kill = format!("kill -TERM {}", server.id().unwrap());
    Ran::of(Command::new("sh").args(["-c", &kill]), b"").await;
    assert!(soon(server.wait()).await.unwrap().success());
    while let Some(line) = log.next_line().await.unwrap() {
        assert!(!line.contains("listening on"), "{line}");
    }
}

#[tokio::test]
async fn offline_mode_uses_only_the_cache() {
    let home = tempfile::tempdir().unwrap();
    let hub = Mock::start(async |_| "a file").await;
    for value in ["1", "true", "ON", "Yes"] {
        let ran = start(&home, &hub, &[("HF_HUB_OFFLINE", value)]).await;
        ran.says("HF_HUB_OFFLINE forbids a download");
    }
    assert!(hub.seen().is_empty());
    for value in ["0", "1"] {
        let ran = start(&home, &hub, &[("HF_HUB_OFFLINE", value)]).await;
        ran.says(GOT_THE_FILES);
        assert_eq!(hub.seen().len(), 2);
    }
}

#[tokio::test]
async fn the_token_goes_to_the_hub_and_to_no_other_origin() {
    let storage = Mock::start(async |seen: Seen| match seen.path.as_str() {
        "/first" => Redirect::temporary("/second").into_response(),
        _ => "a file".into_response(),
    })
    .await;
    let stored = format!("{}/first", storage.url);
    let hub = Mock::start(move |seen: Seen| {
        let target = if seen.path == "/moved" {
            &stored
        } else {
            "/moved"
        };
        std::future::ready(Redirect::temporary(target))
    })
    .await;
    let home = tempfile::tempdir().unwrap();
    let ran = start(&home, &hub, &[("HF_TOKEN", &format!(" {TOKEN}\n"))]).await;
    ran.says(GOT_THE_FILES);
    for (server, expected) in [(hub, Some(format!("Bearer {TOKEN}"))), (storage, None)] {
        assert_eq!(server.seen().len(), 4);
        for seen in server.seen() {
            assert_eq!(seen.header("authorization"), expected.as_deref());
        }
    }
}

#[tokio::test]
async fn a_missing_rejected_or_malformed_token_is_explained() {
    let home = tempfile::tempdir().unwrap();
    let hub = Mock::start(async |_| StatusCode::UNAUTHORIZED).await;
    for (token, advice) in [
        ("", "a private or gated model needs HF_TOKEN"),
        (TOKEN, "check that HF_TOKEN is valid"),
        (&format!("{TOKEN}\nmore"), "HF_TOKEN must contain only"),
    ] {
        start(&home, &hub, &[("HF_TOKEN", token)])
            .await
            .says(advice);
    }
    assert_eq!(hub.seen()[0].header("authorization"), None);
    assert_eq!(hub.seen().len(), 3);
}

#[tokio::test]
async fn a_rejected_token_does_not_prevent_a_public_download() {
    let home = tempfile::tempdir().unwrap();
    let hub = Mock::start(async |seen: Seen| match seen.header("authorization") {
        Some(_) => StatusCode::UNAUTHORIZED.into_response(),
        None => "a file".into_response(),
    })
    .await;
    let ran = start(&home, &hub, &[("HF_TOKEN", TOKEN)]).await;
    ran.says(GOT_THE_FILES);
}

#[tokio::test]
async fn endless_redirects_end_the_download() {
    let home = tempfile::tempdir().unwrap();
    let hub = Mock::start(async |_| Redirect::temporary("/again")).await;
    start(&home, &hub, &[]).await.says("redirected too many");
}
