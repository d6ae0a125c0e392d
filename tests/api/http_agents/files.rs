//! Tests of replies that are files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Setup, assert_fails, chunked, ok};
use crate::support::{Mock, Seen};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
/// It starts as valid text.
const PDF: &[u8] = b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n1 0 obj";

async fn serving_files(fields: serde_json::Value) -> Setup {
    let agent = Mock::start(async |seen: Seen| {
        let body = match seen.json["input"]["body"].as_str().unwrap() {
            "png" => PNG,
            "pdf" => PDF,
            text => text.as_bytes(),
        };
        let reply = chunked(seen.json["input"]["type"].as_str().unwrap(), body, 2);
        (
            [("content-disposition", "attachment; filename=\"report 1\"")],
            reply,
        )
    });
    Setup::new("", agent.await, fields).await
}

#[tokio::test]
async fn a_binary_reply_is_a_file_with_or_without_a_pointer() {
    for fields in [json!({}), json!({"output_pointer": "/t"})] {
        let setup = serving_files(fields).await;
        for (media_type, name, bytes) in [
            ("image/png", "png", PNG),
            ("application/pdf", "pdf", PDF),
            ("application/pdf", "%PDF-1.4", b"%PDF-1.4"),
            ("application/octet-stream", "png", PNG),
            ("application/octet-stream", "pdf", PDF),
        ] {
            let file = json!({"name": "report 1", "media_type": media_type, "data": STANDARD.encode(bytes)});
            assert_eq!(
                setup.reply(media_type, name).await,
                json!({"status": "ok", "output": "", "files": [file]})
            );
        }
    }
}

#[tokio::test]
async fn text_under_a_vague_type_stays_text_and_binary_under_a_text_type_is_an_error() {
    let setup = serving_files(json!({})).await;
    assert_eq!(
        setup.reply("application/octet-stream", "hello").await,
        ok("hello")
    );
    assert_eq!(
        setup.reply("application/octet-stream", "[1]").await,
        ok(json!([1]))
    );
    let result = setup.reply("text/plain; charset=ISO-8859-1", "png").await;
    assert_fails(&result, "bad_reply", "a file needs a Content-Type");
    assert!(!result.to_string().contains("PNG"));
}
