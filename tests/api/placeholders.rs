//! Tests of the `<redacted>` that replies show in place of a secret.

use reqwest::Method;
use serde_json::json;

use crate::support::routing;

#[tokio::test]
async fn an_edited_placeholder_is_refused_and_the_secret_stays() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let patch = async |patch| app.send(Method::PATCH, "/agents/a", patch).await;
    patch(json!({"headers": {"x-key": "secret"}}))
        .await
        .expect(200);
    let oauth2 = json!({"token_url": agents.url, "client_id": "a", "client_secret": "<redacted>2"});
    for (field, edit) in [
        (
            "headers.x-key",
            json!({"headers": {"x-key": "Token <redacted>"}}),
        ),
        (
            "headers.x-new",
            json!({"headers": {"x-new": "<redacted> "}}),
        ),
        ("oauth2.client_secret", json!({"oauth2": oauth2})),
    ] {
        let refused = patch(edit).await;
        let detail = refused.problem(422, "invalid_request");
        assert!(
            detail.starts_with(&format!("{field} must be the whole new value")),
            "{detail}"
        );
    }
    app.route(json!({"input": "x"})).await;
    assert_eq!(agents.last().header("x-key"), Some("secret"));
}
