//! Tests how the console's files are served. What they do in a browser is tested in
//! `tests/interop`.

use std::path::Path;

use crate::support::{Model, TestApp};

async fn app_with_key() -> TestApp {
    let keys = "[[keys]]\nname = \"ops\"\nkey = \"an-admin-key-for-tests\"\nrole = \"admin\"\n";
    TestApp::start(&format!("{}{keys}", Model::start().await.config())).await
}

/// Returns the relative path of every file under a folder, with `prefix` in front of each.
fn files(folder: &Path, prefix: &str) -> Vec<String> {
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.path(), entry.file_name().into_string().unwrap()))
        .filter(|(_, name)| !name.starts_with('.'))
        .flat_map(|(path, name)| {
            if path.is_dir() {
                files(&path, &format!("{prefix}{name}/"))
            } else {
                vec![format!("{prefix}{name}")]
            }
        })
        .collect()
}

#[tokio::test]
async fn every_file_is_served_without_a_key_under_a_strict_policy() {
    let app = app_with_key().await;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/frontends/console/assets");
    let files = files(&folder, "");
    assert!(files.iter().any(|file| file == "try/view.js"));
    for file in files {
        let path = match file.as_str() {
            "index.html" => "/".into(),
            "docs.html" => "/docs".into(),
            _ => format!("/console/{file}"),
        };
        let media_type = match file.rsplit('.').next().unwrap() {
            "html" => "text/html; charset=utf-8",
            "css" => "text/css; charset=utf-8",
            "js" => "text/javascript; charset=utf-8",
            "svg" => "image/svg+xml",
            other => panic!("no media type is known for .{other}"),
        };
        let reply = app.get(&path).await;
        assert_eq!(reply.status, 200, "{file} is not built in");
        assert_eq!(reply.header("content-type"), media_type);
        assert_eq!(reply.header("cache-control"), "no-cache");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    }
    app.get("/console/mod.rs").await.problem(404, "not_found");
    app.get("/decisions").await.problem(401, "unauthorized");
}

#[tokio::test]
async fn only_the_swagger_ui_files_that_the_reference_loads_are_served() {
    let app = app_with_key().await;
    for (path, media_type) in [
        ("/console/swagger-ui-bundle.js", "text/javascript"),
        ("/console/swagger-ui.css", "text/css"),
    ] {
        let reply = app.get(path).await;
        assert_eq!(reply.status, 200, "{path} is not built in");
        assert!(reply.header("content-type").starts_with(media_type));
        assert_eq!(reply.header("content-encoding"), "gzip");
    }
    for path in ["/console/index.html", "/console/oauth2-redirect.html"] {
        app.get(path).await.problem(404, "not_found");
    }
}

#[tokio::test]
async fn the_description_is_also_served_as_json() {
    let description = app_with_key().await.get("/openapi.json").await.expect(200);
    assert_eq!(description["openapi"], "3.1.0");
    assert!(description["paths"]["/route"]["post"]["responses"]["422"].is_object());
}
