//! Tests of the commands that are clients of a running router.

use serde_json::{Value, json};

use crate::support::{Mock, Model, Ran, TestApp, command, routing};

/// Clears the screen, sets a colour by a C1 code, reverses text, and overwrites the line.
const CONTROL_CHARACTERS: &str = "\u{1b}[2J\u{9b}31m\u{202e}\rtext";

async fn piped(server: &str, args: &[&str], stdin: &str) -> Ran {
    Ran::of(
        command().args(args).args(["--server", server]),
        stdin.as_bytes(),
    )
    .await
}

async fn run(app: &TestApp, args: &str) -> Ran {
    piped(&app.url, &Vec::from_iter(args.split(' ')), "").await
}

async fn import(app: &TestApp, agents: impl ToString) -> Ran {
    piped(&app.url, &["agents", "import", "-"], &agents.to_string()).await
}

#[tokio::test]
async fn route_prints_probabilities_and_outputs_and_sets_the_exit_code() {
    let (app, _model, agents) = routing("", &["a", "b", "failing"]).await;
    let ran = run(&app, "route a=0.8 b=0.2")
        .await
        .exits(0)
        .says("a answers");
    ran.says(&format!(
        "a {}{} 0.80 selected",
        "█".repeat(20),
        "░".repeat(5)
    ));
    let ran = run(&app, "route --activation-threshold 0.5 a=0.8 failing=0.9").await;
    ran.exits(4)
        .says("a answers")
        .says("it broke")
        .says("0.01 needs 0.5");
    run(&app, "route --min-probability 0.9 a=0.8")
        .await
        .exits(3)
        .says("-> nobody");
    run(&app, "route failing=0.9")
        .await
        .exits(1)
        .says("0.90 selected");
    run(&app, "route --agent nobody x")
        .await
        .exits(2)
        .says("must name an agent");
    let ran = run(&app, "route --json down").await.exits(1);
    assert_eq!(ran.json()["code"], "decision_failed");

    let calls = agents.seen().len();
    let ran = piped(&app.url, &["route", "--dry-run", "--json"], "b=0.7\r\n").await;
    assert_eq!(ran.exits(0).json()["decision"]["selected"], json!(["b"]));
    assert_eq!(agents.seen().len(), calls);
    piped(
        &app.url,
        &["route", "--object", "--agent", "a"],
        "{\"n\": 1}",
    )
    .await
    .exits(0);
    assert_eq!(agents.last().json["input"], json!({"n": 1}));
    let text = "```\r\n# as it is\n```";
    piped(&app.url, &["route", "--agent", "a"], text)
        .await
        .exits(0);
    assert_eq!(agents.last().json["input"], text);
}

#[tokio::test]
async fn route_names_an_agents_files_and_warnings() {
    let images = json!([{"image_url": "https://a.test/cat.png"}, {"image_url": "data:image/png;base64,AA=="}]);
    let message = json!({"content": "A cat", "audio": {}, "images": images});
    let reply = json!({"choices": [{"message": message, "finish_reason": "length"}]});
    let painter =
        Mock::start(move |_| std::future::ready(crate::support::json_reply(reply.clone()))).await;
    let (app, _model, _agents) = routing("", &["a"]).await;
    app.register(
        json!([{"name": "painter", "protocol": "openai", "url": painter.url, "model": "m"}]),
    )
    .await;
    run(&app, "route painter=0.9")
        .await
        .exits(0)
        .says("file: https://a.test/cat.png")
        .says("file: image/png, its content is in --json")
        .says("warning: the agent stopped at its token limit")
        .says("warning: left out its audio");
}

#[tokio::test]
async fn control_characters_never_reach_the_terminal() {
    let (app, _model, _) = routing("", &[]).await;
    let agent = Mock::start(async |_| CONTROL_CHARACTERS).await;
    app.register(json!({"name": "a", "url": agent.url, "description": CONTROL_CHARACTERS}))
        .await;
    for args in [
        "route x",
        "route --json x",
        "agents list",
        "agents list --json",
        "agents export",
    ] {
        let ran = run(&app, args).await.exits(0).says("\\u202e");
        assert!(
            !ran.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']),
            "{args}"
        );
    }
    assert_eq!(
        run(&app, "route --json x").await.json()["output"],
        CONTROL_CHARACTERS
    );
}

#[tokio::test]
async fn a_missing_server_and_a_refused_key_have_codes_of_their_own() {
    // Bound, so that no other process takes the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let ran = piped(&address, &["agents", "list"], "").await.exits(5);
    ran.says(&format!("cannot reach a router at http://{address}"));
    let other = Mock::agents().await;
    piped(&other.url, &["route", "x"], "")
        .await
        .exits(5)
        .says("not as a router does");

    let model = Model::start().await;
    let keys = [("ROUTER_ADMIN_KEY", "boss"), ("ROUTER_API_KEY", "user")];
    let app = TestApp::start_with(&model.config(), &keys).await;
    run(&app, "agents list")
        .await
        .exits(6)
        .says("set ROUTER_ADMIN_KEY");
    run(&app, "agents list --api-key user").await.exits(6);
    let mut list = command();
    list.args(["agents", "list"])
        .envs(keys)
        .env("ROUTER_SERVER", &app.url);
    Ran::of(&mut list, b"").await.exits(0).says("No agents");
}

#[tokio::test]
async fn agents_are_added_listed_and_removed() {
    let (app, _model, agents) = routing("", &["other"]).await;
    let add = format!(
        "agents add café --url {} -d Coffee -e one -e two --tag hot -H x-key:s3cret",
        agents.url
    );
    run(&app, &add).await.exits(0).says("Registered café");
    run(&app, &add).await.exits(1).says("--replace");
    run(&app, "route --agent café x").await.exits(0);
    assert_eq!(agents.last().header("x-key"), Some("s3cret"));
    run(&app, &format!("{add} --replace --disabled"))
        .await
        .exits(0);
    let listed = run(&app, "agents list --tag hot")
        .await
        .says("café http disabled 2");
    assert!(!listed.stdout.contains("other"));
    run(&app, "agents remove café other").await.exits(0);
    run(&app, "agents remove other").await.exits(1);
    assert_eq!(run(&app, "agents list --json").await.json(), json!([]));
}

#[tokio::test]
async fn a_large_export_imports_whole_and_in_order_whatever_the_body_limit() {
    let (from, _model, agents) = routing("", &[]).await;
    let agent = |n: usize| json!({"name": format!("agent {}", 2000 - n), "url": agents.url});
    let mut all: Vec<Value> = (0..1050).map(agent).collect();
    all[7]["examples"] = (0..5000).map(|n| format!("example number {n}")).collect();
    from.register(all.into()).await;
    let export = run(&from, "agents export")
        .await
        .exits(0)
        .says("Exported 1050 agents");

    let (to, _model, _) = routing("[limits]\nmax_body_bytes = 40000", &[]).await;
    import(&to, &export.stdout)
        .await
        .exits(0)
        .says("1050 added");
    assert_eq!(run(&to, "agents export").await.stdout, export.stdout);
    import(&to, &export.stdout)
        .await
        .exits(0)
        .says("0 added, 0 replaced, 1050 unchanged");
}

#[tokio::test]
async fn secrets_are_left_out_of_an_export_and_kept_by_an_import() {
    let (app, _model, agents) = routing("", &[]).await;
    app.register(json!({"name": "a", "url": agents.url, "headers": {"X-Key": "s3cret"}}))
        .await;
    let export = run(&app, "agents export")
        .await
        .says("Secrets were left out of 1");
    assert!(!export.stdout.contains("s3cret"));
    let mut edited = export.json();
    edited[0]["description"] = "Edited".into();
    for file in [edited, json!({"name": "A", "url": agents.url})] {
        import(&app, file).await.exits(0).says("1 replaced");
        run(&app, "route x").await.exits(0);
        assert_eq!(agents.last().header("x-key"), Some("s3cret"));
    }
    let moved = json!([{"name": "new", "url": agents.url}, {"name": "a", "url": app.url}]);
    import(&app, moved)
        .await
        .exits(2)
        .says("moves to another origin");
    assert_eq!(app.get("/agents/new").await.status, 404);

    let (fresh, _model, _) = routing("", &[]).await;
    import(&fresh, &export.stdout)
        .await
        .exits(0)
        .says("a lacks the headers X-Key");
    assert_eq!(fresh.get("/agents/a").await.json["headers"], json!({}));
}

#[tokio::test]
async fn an_export_with_config_agents_can_be_evaluated_and_imported() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let config = model.config() + "[[agents]]\nname = \"fixed\"\nurl = \"${AGENT_URL}\"";
    let app = TestApp::start_with(&config, &[("AGENT_URL", &agents.url)]).await;
    app.register(agents.named(&["a"])).await;
    let export = run(&app, "agents export").await.stdout;
    import(&app, &export).await.exits(0).says("2 unchanged");
    let (fresh, _model, _) = routing("", &[]).await;
    import(&fresh, &export)
        .await
        .exits(4)
        .says("1 added")
        .says("fixed is not imported");

    std::fs::write(
        app.dir().join("cases.csv"),
        "input,expected\nfixed=0.9,fixed",
    )
    .unwrap();
    std::fs::write(app.dir().join("model.toml"), model.config()).unwrap();
    let mut eval = command();
    eval.args("eval -c model.toml --agents - --cases cases.csv --min-score 1".split(' '));
    Ran::of(eval.current_dir(app.dir()), export.as_bytes())
        .await
        .exits(0);
}

#[tokio::test]
async fn completions_include_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let ran = Ran::of(command().args(["completions", shell]), b"").await;
        ran.exits(0).says("export").says("dry-run");
    }
}

#[tokio::test]
async fn health_accepts_the_same_server_flag_as_the_other_clients() {
    let (app, _model, _agents) = routing("", &[]).await;
    let address = app.address.to_string();
    piped(&address, &["health"], "").await.exits(0).says("ok");
    let with_password = format!("http://ann:hunter2@{address}");
    let ran = piped(&with_password, &["health"], "").await.exits(2);
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
}

#[tokio::test]
async fn an_import_names_the_agents_whose_texts_may_hide_a_secret() {
    let (app, _model, agents) = routing("", &[]).await;
    let agent = json!([{"name": "a", "url": agents.url, "examples": ["mail <redacted>"]}]);
    let ran = import(&app, agent).await.exits(0).says("1 added");
    ran.says("a has <redacted> in its examples");
    let ran = run(&app, "agents list --tag none").await.exits(0);
    ran.says("No agent has that tag.");
}

#[tokio::test]
async fn an_import_lists_every_invalid_agent_and_then_writes_nothing() {
    let (app, _model, agents) = routing("", &[]).await;
    let good = json!({"name": "good", "url": agents.url});
    let bad = (0..30).map(|n| format!("{}\n", json!({"name": format!("a{n}")})));
    let ran = import(&app, format!("{good}\n{}", String::from_iter(bad))).await;
    let ran = ran.exits(2).says("line 31: a29: url is required");
    assert_eq!(ran.stderr.matches("url is required").count(), 30);
    ran.says("errors in 30 agents, so nothing was imported");
    assert_eq!(app.get("/agents/good").await.status, 404);
}

#[tokio::test]
async fn an_import_warns_of_a_variable_and_does_not_expand_it() {
    let (app, _model, agents) = routing("", &[]).await;
    let agent = json!({
        "name": "a", "url": agents.url, "headers": {"x-key": "${PATH} ${KEY:-hush}"},
        "body": {"price": "${{input}}"}, "examples": ["what does ${HOME} mean?"],
    });
    let ran = import(&app, agent).await.exits(0);
    let ran =
        ran.says("warning: a has ${PATH}, ${KEY} in its headers, which an import does not expand");
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    run(&app, "route x").await.exits(0);
    assert_eq!(agents.last().header("x-key"), Some("${PATH} ${KEY:-hush}"));

    let ran = import(&app, json!({"name": "b", "url": "${URL}"})).await;
    ran.exits(2).says("b has ${URL} in its url");
}

#[tokio::test]
async fn check_warns_of_a_setting_without_effect() {
    let (model, dir) = (Model::start().await, tempfile::tempdir().unwrap());
    let (config, path) = (model.config(), dir.path().join("router.toml"));
    std::fs::write(&path, config + "[routers.chain]\npass_outputs = true\n").unwrap();
    let ran = Ran::of(command().args(["check", "--config"]).arg(path), b"").await;
    ran.exits(0)
        .says("warning: [routers.chain] pass_outputs has no effect");
}
