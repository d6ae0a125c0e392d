//! Tests of the formats in which `agents import` and `eval` read agents.

use serde_json::{Value, json};

use crate::support::{Ran, TestApp, command, each, routing};

/// Runs a command on a file with this name. The name `-` is standard input.
async fn run(args: &[&str], name: &str, content: &[u8]) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join(name), content).unwrap();
    std::fs::write(dir.path().join("cases.csv"), "input,expected\nx,\n").unwrap();
    let mut command = command();
    Ran::of(command.current_dir(&dir).args(args).arg(name), content).await
}

async fn import(app: &TestApp, name: &str, content: impl AsRef<[u8]>) -> Ran {
    let args = ["agents", "import", "--prune", "--server", &app.url];
    run(&args, name, content.as_ref()).await
}

async fn eval(name: &str, content: impl AsRef<[u8]>) -> Ran {
    let args = ["eval", "--cases", "cases.csv", "--agents"];
    run(&args, name, content.as_ref()).await
}

async fn stored(app: &TestApp, field: &str) -> Value {
    each(&app.get("/agents").await.json["agents"], field)
}

const JSON: &str = r#"[
  {"name": "007", "url": "http://127.0.0.1:9/", "description": "1.10", "timeout_ms": 5000,
   "examples": ["Hello, I paid; twice", "no"], "tags": ["R&D", "b"], "enabled": false,
   "activation_threshold": 0.25, "body": {"q": "{{input}}"}},
  {"name": "no", "url": "http://127.0.0.1:9/", "description": "Two\nlines", "timeout_ms": 5000}
]"#;

const YAML: &str = "# Ours
shared: &shared
  url: http://127.0.0.1:9/
  timeout_ms: 5000.0
agents:
  - name: 007
    <<: *shared
    description: '1.10'
    examples:
      - Hello, I paid; twice
      - no
    tags: [R&D, b]
    enabled: no
    activation_threshold: 0.25
    body: {q: '{{input}}'}
  - <<: *shared
    name: no
    description: |-
      Two
      lines
";

const CSV: &str = r#"Name,URL,Description,Timeout ms,Examples,Tags,Enabled,activationThreshold,Body,Protocol
007,http://127.0.0.1:9/,1.10,5000.0,"Hello, I paid; twice
no","R&D, b",FALSE,0.25,"{""q"": ""{{input}}""}",http
no,http://127.0.0.1:9/,"Two
lines",5000,,,,,,
"#;

const EUROPEAN_CSV: &str = "\u{feff}Agents: May;;\r\n\r\n\
    url;name;description;Timeout (ms);examples;tags;enabled;activation_threshold;body\r\n\
    http://127.0.0.1:9/;007;1.10;5000,0;\"Hello, I paid; twice | no\";['R&D', 'b'];no;0,25;{\"q\": \"{{input}}\"}\r\n\
    ;;;;;;;;\r\nhttp://127.0.0.1:9/;no;\"Two\r\nlines\";5000;;;;;\r\n";

#[tokio::test]
async fn every_format_gives_the_same_agents() {
    let (app, _model, _agents) = routing("", &[]).await;
    import(&app, "a.json", JSON).await.says("2 added");
    let records: Vec<Value> = serde_json::from_str(JSON).unwrap();
    let utf16 = EUROPEAN_CSV.encode_utf16().flat_map(u16::to_le_bytes);
    let forms: [(&str, Vec<u8>); 9] = [
        ("a.json", JSON.replace("5000", "5000.0").into()),
        ("a.yaml", YAML.into()),
        ("a.yaml", YAML.replace("5000.0", "'5000'").into()),
        (
            "a.yaml",
            YAML.replace("{q: '{{input}}'}", "|\n      {\"q\": \"{{input}}\"}")
                .into(),
        ),
        ("a.YML", JSON.into()),
        (
            "a.yml",
            format!("{}\n---\n{}", records[0], records[1]).into(),
        ),
        ("a.csv", CSV.into()),
        ("a.csv", EUROPEAN_CSV.into()),
        ("a.txt", utf16.collect()),
    ];
    for (name, content) in forms {
        let ran = import(&app, name, content).await.exits(0);
        ran.says("0 removed, 2 unchanged");
    }
    for content in [YAML, CSV, EUROPEAN_CSV] {
        import(&app, "-", content).await.says("2 unchanged");
    }
    assert_eq!(stored(&app, "timeout_ms").await, json!([5000, 5000]));
}

#[tokio::test]
async fn a_cell_keeps_its_commas_and_holds_headers_as_json() {
    let (app, _model, _agents) = routing("", &[]).await;
    let file = "name\turl\texamples\theaders\na\thttp://127.0.0.1:9/\tHi, you\t{\"X-Key\": \"1\"}";
    import(&app, "a.tsv", file).await.exits(0);
    assert_eq!(stored(&app, "examples").await, json!([["Hi, you"]]));
    let headers = json!([{"X-Key": "<redacted>"}]);
    assert_eq!(stored(&app, "headers").await, headers);
}

#[tokio::test]
async fn many_agents_may_share_one_anchor() {
    let (app, _model, _agents) = routing("", &[]).await;
    let mut file = "- &first {name: first, url: 'http://127.0.0.1:9/'}\n".to_owned();
    file.extend((1..500).map(|n| format!("- {{<<: *first, name: a{n}}}\n")));
    import(&app, "a.yaml", file).await.says("500 added");
}

#[tokio::test]
async fn a_file_with_an_error_is_refused_with_its_line_and_changes_nothing() {
    let (app, _model, _agents) = routing("", &["kept"]).await;
    let csv = |column: &str, cell: &str| {
        let url = "http://127.0.0.1:9/";
        (
            "a.csv",
            format!("name,url,{column}\na,{url},\nb,{url},{cell}\n"),
        )
    };
    let yaml = |line: &str| ("a.yaml", format!("{YAML}    {line}\n"));
    for ((name, content), messages) in [
        (
            csv("Descripton", "x"),
            [
                "line 3",
                "descripton is not a known field; did you mean description?",
            ],
        ),
        (
            csv("timeout_ms", "5000.5"),
            ["line 3", "must be a whole number"],
        ),
        (
            csv("timeout_ms", "60.000"),
            ["line 3", "thousands separator"],
        ),
        (
            csv("timeout_ms", "\"60,000\""),
            ["line 3", "thousands separator"],
        ),
        (csv("enabled", "maybe"), ["line 3", "true or false"]),
        (
            csv("examples", "one; two"),
            ["line 3", "one example or several"],
        ),
        (csv("examples", "one, two"), ["line 3", "in double quotes"]),
        (csv("body", "{q: 1}"), ["line 3", "valid JSON"]),
        (
            csv("tags,Tags", "a,b"),
            ["line 1", "two columns are named tags"],
        ),
        (("a.csv", "name,url\n".into()), ["a.csv", "holds no agents"]),
        (("a.yaml", "# none\n".into()), ["a.yaml", "holds no agents"]),
        (("a.yaml", "agents:\n".into()), ["a.yaml", "line 1"]),
        (yaml("retries: 1.5"), ["line 16", "must be a whole number"]),
        (
            yaml("method: 5"),
            ["line 16", "must be a string, got a number"],
        ),
        (
            yaml("name: twice"),
            ["line 21", "`name` is not allowed here"],
        ),
        (yaml("tags: *missing"), ["line 21", "unknown value"]),
    ] {
        for ran in [
            import(&app, name, &content).await,
            eval(name, &content).await,
        ] {
            ran.exits(2).says(messages[0]).says(messages[1]);
        }
    }
    assert_eq!(stored(&app, "name").await, json!(["kept"]));
}

#[tokio::test]
async fn another_format_gets_the_formats_and_a_sample() {
    let (app, _model, _agents) = routing("", &[]).await;
    for (name, content) in [
        ("a.xlsx", &b"PK\x03\x04\x14\0\x06\0"[..]),
        ("a.toml", b"# Ours\n[[agents]]\nname = \"a\"\n"),
        ("a.txt", b"billing: refunds\nsupport: crashes\n"),
        ("-", b"<agents><agent name=\"a\"/></agents>"),
    ] {
        for ran in [import(&app, name, content).await, eval(name, content).await] {
            let ran = ran.exits(2).says("JSON, JSON Lines, YAML and CSV");
            ran.says(r#"{"name": "billing", "url": "#);
        }
    }
}

#[tokio::test]
async fn a_request_may_write_a_whole_number_with_a_fraction_of_zero() {
    let (app, _model, agents) = routing("", &[]).await;
    let agent = json!({"name": "a", "url": agents.url, "timeout_ms": 5000.0, "retries": 0.0});
    app.register(agent).await;
    assert_eq!(stored(&app, "timeout_ms").await, json!([5000]));
    for (timeout, status) in [(5000.0, 200), (5000.5, 422), (-1.0, 422), (1e300, 422)] {
        let request = json!({"input": "a=0.9", "timeout_ms": timeout});
        app.post("/route", request).await.expect(status);
    }
}
