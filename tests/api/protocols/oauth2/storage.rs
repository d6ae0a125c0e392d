//! Tests that a client secret is kept through every edit, and can never be read back.

use reqwest::Method;

use super::*;
use crate::support::{Ran, command};

async fn cli(app: &TestApp, args: &[&str], stdin: &str) -> Ran {
    let mut command = command();
    command.args(args).args(["--server", &app.url]);
    let ran = Ran::of(&mut command, stdin.as_bytes()).await;
    assert_no_secret(&format!("{}{}", ran.stdout, ran.stderr));
    ran
}

async fn import(app: &TestApp, agents: &Value) -> Ran {
    cli(app, &["agents", "import", "-"], &agents.to_string()).await
}

async fn assert_callable(app: &TestApp) {
    let reply = app.route(json!({"input": "hi", "agent": "a"})).await;
    assert_eq!(reply["output"], "a answers");
}

#[tokio::test]
async fn the_secret_is_hidden_and_survives_edits_and_a_restart() {
    let (issuer, server) = (Issuer::start().await, Mock::agents().await);
    let gateway = issuer.protect(&server).await;
    let (app, _model) = serving("", agent(&gateway, &issuer.server)).await;
    let mut hidden = oauth2(&issuer.server);
    hidden["client_secret"] = "<redacted>".into();
    let shown = app.get("/agents/a").await.expect(200);
    assert_eq!(shown["oauth2"], hidden);
    assert_callable(&app).await;

    let put = app.send(Method::PUT, "/agents/a", shown).await;
    assert_eq!(put.expect(200)["oauth2"], hidden);
    let examples = json!({"examples": ["x"]});
    assert_no_secret(
        &app.post("/agents/a/examples", examples)
            .await
            .expect(200)
            .to_string(),
    );
    assert_callable(&app).await;
    assert_eq!(issuer.fetches(), 1, "an edit keeps the token");

    let patch = json!({"oauth2": {"scope": "read"}});
    hidden["scope"] = "read".into();
    assert_eq!(
        app.send(Method::PATCH, "/agents/a", patch)
            .await
            .expect(200)["oauth2"],
        hidden
    );
    assert_callable(&app).await;
    assert!(issuer.server.last().text.ends_with("&scope=read"));

    let app = app.restart().await;
    assert_callable(&app).await;
    assert_eq!(issuer.fetches(), 3);

    let patch = json!({"oauth2": {"client_secret": "wrong"}});
    app.send(Method::PATCH, "/agents/a", patch)
        .await
        .expect(200);
    let error = failure(&app, json!({"input": "hi"})).await;
    assert!(message(&error).ends_with("invalid_client"), "{error}");

    let removed = app
        .send(Method::PATCH, "/agents/a", json!({"oauth2": null}))
        .await;
    assert_eq!(removed.expect(200).get("oauth2"), None);
    assert_eq!(failure(&app, json!({"input": "hi"})).await["status"], 401);
}

#[tokio::test]
async fn the_secret_follows_neither_url_to_another_origin() {
    let (issuer, server, other) = (
        Issuer::start().await,
        Mock::agents().await,
        Mock::agents().await,
    );
    let (app, _model) = serving("", agent(&server, &issuer.server)).await;
    for mut patch in [
        json!({"url": other.url}),
        json!({"oauth2": {"token_url": other.url}}),
    ] {
        let refusal = app.send(Method::PATCH, "/agents/a", patch.clone()).await;
        let error = &refusal.expect(422)["errors"][0];
        assert_eq!(error["field"], "oauth2.client_secret");
        assert!(message(error).starts_with("must be given again"), "{error}");
        patch["oauth2"]["client_secret"] = "another".into();
        app.send(Method::PATCH, "/agents/a", patch)
            .await
            .expect(200);
    }
}

#[tokio::test]
async fn an_export_leaves_the_secret_out_and_an_import_keeps_or_asks_for_it() {
    let (issuer, server) = (Issuer::start().await, Mock::agents().await);
    let gateway = issuer.protect(&server).await;
    let (app, _model) = serving("", agent(&gateway, &issuer.server)).await;
    let export = cli(&app, &["agents", "export"], "").await;
    let export = export.says("Secrets were left out of 1").json();
    import(&app, &export).await.exits(0).says("1 unchanged");

    let mut edited = export.clone();
    edited[0]["oauth2"]["scope"] = "read".into();
    import(&app, &edited).await.exits(0).says("1 replaced");
    assert_callable(&app).await;
    edited[0]["oauth2"]["token_url"] = json!(server.url);
    import(&app, &edited)
        .await
        .exits(2)
        .says("moves to another origin");
    edited[0]["oauth2"] = Value::Null;
    import(&app, &edited).await.exits(0).says("1 unchanged");

    let (fresh, _model) = serving("", server.named(&["b"])).await;
    import(&fresh, &export)
        .await
        .exits(0)
        .says("a lacks oauth2");
    let mut completed = export.clone();
    completed[0]["oauth2"]["client_secret"] = SECRET.into();
    for _ in 0..2 {
        import(&fresh, &completed).await.exits(0).says("1 replaced");
        assert_callable(&fresh).await;
    }
}

#[tokio::test]
async fn an_agent_of_the_config_file_hides_its_variables_and_its_export_can_be_used() {
    let (issuer, server, model) = (
        Issuer::start().await,
        Mock::agents().await,
        Model::start().await,
    );
    let gateway = issuer.protect(&server).await;
    let oauth2 = oauth2_toml(&issuer.server).replace(&issuer.server.url, "${ISSUER}");
    let config = format!(
        "{}[[agents]]\nname = 'a'\nurl = '{}/a'\n{oauth2}",
        model.config(),
        gateway.url
    );
    let app = TestApp::start_with(&config, &[("ISSUER", &issuer.server.url)]).await;
    assert_callable(&app).await;
    let export = cli(&app, &["agents", "export"], "").await.json();
    assert_eq!(export[0]["oauth2"]["token_url"], "<redacted>/token");

    let (fresh, _model) = serving("", server.named(&["b"])).await;
    import(&fresh, &export)
        .await
        .exits(4)
        .says("its oauth2 holds <redacted>");

    let write = |name, text: String| std::fs::write(app.dir().join(name), text).unwrap();
    write("cases.csv", "input,expected\na=0.9,a".into());
    write("model.toml", model.config());
    let mut eval = command();
    eval.args("eval -c model.toml --agents - --cases cases.csv".split(' '));
    let export = export.to_string();
    Ran::of(eval.current_dir(app.dir()), export.as_bytes())
        .await
        .exits(0);
}
