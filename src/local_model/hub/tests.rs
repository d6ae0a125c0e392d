//! Tests of downloads, against a mock hub on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use tempfile::TempDir;

use super::*;

fn abc() -> PinnedFile {
    PinnedFile {
        path: "onnx/model.onnx".into(),
        bytes: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad".into(),
    }
}

struct Mirror {
    repository: Repository,
    downloads: Arc<AtomicUsize>,
    cache: TempDir,
}

impl Mirror {
    /// Starts a hub that redirects `onnx/model.onnx` to a route that gives these replies in order.
    /// The last reply repeats.
    async fn serving(replies: &'static [(u16, &'static str)]) -> Self {
        let downloads = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&downloads);
        let blob = move || async move {
            let attempt = counter.fetch_add(1, Ordering::SeqCst);
            let (status, body) = replies[attempt.min(replies.len() - 1)];
            (StatusCode::from_u16(status).unwrap(), body).into_response()
        };
        let app = axum::Router::new().route("/blob", get(blob)).route(
            "/hf/acme/encoder/resolve/v1/onnx/model.onnx",
            get(async || Redirect::temporary("/blob")),
        );
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}/hf/", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, app).await });
        let cache = tempfile::tempdir().unwrap();
        let models = cache.path().join("models");
        Self {
            repository: Repository::new(&endpoint, &models, "acme/encoder", "v1").unwrap(),
            downloads,
            cache,
        }
    }

    async fn fetch(&self, checksum: Option<PinnedFile>) -> Result<Vec<u8>, String> {
        let names = ["onnx/absent.onnx", "onnx/model.onnx"];
        let file = self.repository.file(&names, checksum.as_ref()).await;
        file.map(|file| file.bytes)
    }

    fn path(&self) -> PathBuf {
        self.repository.folder.join("onnx/model.onnx")
    }

    fn downloads(&self) -> usize {
        self.downloads.load(Ordering::SeqCst)
    }
}

#[tokio::test]
async fn a_file_is_downloaded_once_and_leaves_no_temporary_files() {
    let mirror = Mirror::serving(&[(200, "abc")]).await;
    for checksum in [Some(abc()), Some(abc()), None] {
        assert_eq!(mirror.fetch(checksum).await.unwrap(), b"abc");
    }
    assert_eq!(mirror.downloads(), 1);
    let entries = std::fs::read_dir(mirror.path().parent().unwrap()).unwrap();
    assert_eq!(entries.count(), 1);
}

#[tokio::test]
async fn concurrent_callers_share_one_download() {
    let mirror = Mirror::serving(&[(200, "abc")]).await;
    let all = futures_util::future::join_all((0..4).map(|_| mirror.fetch(Some(abc())))).await;
    assert!(all.into_iter().all(|bytes| bytes.unwrap() == b"abc"));
    assert_eq!(mirror.downloads(), 1);
}

#[tokio::test]
async fn a_file_that_fails_its_checksum_is_rejected_and_not_cached() {
    let mirror = Mirror::serving(&[(200, "abd"), (200, "<html>Sign in</html>")]).await;
    for cause in ["its SHA-256 is", "larger than it should be"] {
        let error = mirror.fetch(Some(abc())).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert!(!mirror.path().exists());
    }
}

#[tokio::test]
async fn a_damaged_file_in_the_cache_is_replaced() {
    let mirror = Mirror::serving(&[(200, "abc")]).await;
    write_atomically(&mirror.path(), b"ab").unwrap();
    assert_eq!(mirror.fetch(Some(abc())).await.unwrap(), b"abc");
    assert_eq!(std::fs::read(mirror.path()).unwrap(), b"abc");
}

#[tokio::test]
async fn a_transient_failure_is_retried_and_a_401_is_not() {
    let mirror = Mirror::serving(&[(503, ""), (200, "abc")]).await;
    assert_eq!(mirror.fetch(None).await.unwrap(), b"abc");

    let mirror = Mirror::serving(&[(401, "")]).await;
    let error = mirror.fetch(None).await.unwrap_err();
    assert!(error.contains("401 Unauthorized"), "{error}");
    assert_eq!(mirror.downloads(), 1);
}

#[tokio::test]
async fn the_error_for_a_missing_file_names_the_repository() {
    let mirror = Mirror::serving(&[(404, "")]).await;
    let error = mirror.fetch(None).await.unwrap_err();
    assert!(
        error.contains("acme/encoder/tree/v1 has no onnx/"),
        "{error}"
    );
}

#[tokio::test]
async fn an_unwritable_cache_does_not_fail_the_download() {
    let mirror = Mirror::serving(&[(200, "abc")]).await;
    std::fs::write(
        mirror.cache.path().join("models"),
        "a file instead of a folder",
    )
    .unwrap();
    assert_eq!(mirror.fetch(Some(abc())).await.unwrap(), b"abc");
}

#[test]
fn an_endpoint_that_is_not_a_url_is_explained() {
    let repository = Repository::new("mirror.example", Path::new(""), "acme/encoder", "v1");
    let error = repository.err().unwrap();
    assert!(error.starts_with("HF_ENDPOINT must be"), "{error}");
}
