//! Tests of the variables that control the encoder's download, against a mock hub.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use tempfile::TempDir;

use crate::support::{Mock, Ran, Seen, command};

const TOKEN: &str = "hf_not-to-be-shown";
/// The mock's files are no real encoder, so this error shows that the router obtained them both.
const GOT_THE_FILES: &str = "no usable tokenizer";

/// Starts a server that is expected to fail, with its cache in `home` and everything logged.
async fn start(home: &TempDir, hub: &Mock, env: &[(&str, &str)]) -> Ran {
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
        .env("RUST_LOG", "trace")
        .envs(env.iter().copied());
    let ran = Ran::of(&mut command, b"").await;
    assert_ne!(ran.code, 0);
    assert!(!ran.stdout.contains(TOKEN) && !ran.stderr.contains(TOKEN));
    ran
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
