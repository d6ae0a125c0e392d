//! Runs the real binary as a server on a free loopback port, in its own temporary directory.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use reqwest::{Client, Method, RequestBuilder};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::{Events, Reply, soon};

const BINARY: &str = env!("CARGO_BIN_EXE_decision-router");

/// Returns a command for the binary, without any settings from the developer's environment.
pub fn command() -> Command {
    isolated(Command::new(BINARY))
}

fn isolated(mut command: Command) -> Command {
    for (name, _) in std::env::vars() {
        if name.starts_with("ROUTER_") || name.starts_with("OTEL_") || name == "RUST_LOG" {
            command.env_remove(name);
        }
    }
    command
        .env("NO_PROXY", "127.0.0.1,localhost")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

pub struct TestApp {
    pub address: SocketAddr,
    /// The base URL, such as `http://127.0.0.1:40123`.
    pub url: String,
    /// The API key to send with every request, if any.
    pub key: Option<String>,
    pub client: Client,
    child: Child,
    log: watch::Receiver<String>,
    log_paused: watch::Sender<bool>,
    env: Vec<(String, String)>,
    dir: TempDir,
}

impl TestApp {
    /// Starts a server with this config file. The default store is a SQLite file in its directory.
    pub async fn start(config: &str) -> Self {
        Self::start_with(config, &[]).await
    }

    pub async fn start_with(config: &str, env: &[(&str, &str)]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), config, env).await
    }

    /// Starts a server in a directory that may already contain a store.
    pub async fn start_in(dir: TempDir, config: &str, env: &[(&str, &str)]) -> Self {
        std::fs::write(dir.path().join("router.toml"), config).unwrap();
        Self::spawn(
            dir,
            env.iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
        )
        .await
    }

    /// Starts a server that may have at most this many files open.
    #[cfg(unix)]
    pub async fn start_with_file_limit(config: &str, files: usize) -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("router.toml"), config).unwrap();
        let mut shell = isolated(Command::new("sh"));
        shell.args([
            "-c",
            &format!(r#"ulimit -n {files} && exec "$0" "$@""#),
            BINARY,
        ]);
        Self::spawn_command(shell, dir, Vec::new()).await
    }

    async fn spawn(dir: TempDir, env: Vec<(String, String)>) -> Self {
        Self::spawn_command(command(), dir, env).await
    }

    async fn spawn_command(mut command: Command, dir: TempDir, env: Vec<(String, String)>) -> Self {
        let mut child = command
            .args(["serve", "--config", "router.toml"])
            .env("ROUTER_LISTEN", "127.0.0.1:0")
            .envs(env.iter().cloned())
            .current_dir(dir.path())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (logged, mut log) = watch::channel(String::new());
        let (log_paused, mut paused) = watch::channel(false);
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                logged.send_modify(|log| log.extend([&line, "\n"]));
                paused.wait_for(|paused| !paused).await.ok();
            }
        });
        const MARK: &str = "listening on http://";
        // The first start may have to download the encoder, so this wait has no limit.
        log.wait_for(|log| log.contains(MARK)).await.ok();
        let text = log.borrow().clone();
        let (_, rest) = text
            .split_once(MARK)
            .unwrap_or_else(|| panic!("it did not start:\n{text}"));
        let address: SocketAddr = rest
            .split([' ', '"', '\n'])
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        Self {
            address,
            url: format!("http://{address}"),
            key: None,
            client,
            child,
            log,
            log_paused,
            env,
            dir,
        }
    }

    /// Kills the process without warning, and starts another in the same directory.
    pub async fn restart(mut self) -> Self {
        self.child.kill().await.unwrap();
        Self {
            key: self.key,
            ..Self::spawn(self.dir, self.env).await
        }
    }

    /// Sends this key with the requests from now on.
    pub fn with_key(&mut self, key: &str) -> &Self {
        self.key = Some(key.into());
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    /// Sends SIGTERM.
    #[cfg(unix)]
    pub async fn terminate(&self) {
        self.signal("TERM").await;
    }

    #[cfg(unix)]
    pub async fn signal(&self, name: &str) {
        let kill = Command::new("sh")
            .arg("-c")
            .arg(format!("kill -{name} {}", self.pid()))
            .status();
        assert!(kill.await.unwrap().success());
    }

    pub async fn exited(&mut self) -> ExitStatus {
        soon(self.child.wait()).await.unwrap()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Stops or resumes reading the server's log.
    pub fn pause_log(&self, paused: bool) {
        self.log_paused.send_replace(paused);
    }

    /// Waits until the log contains `text`, and returns the whole log so far.
    pub async fn log_with(&self, text: &str) -> String {
        soon(self.log.clone().wait_for(|log| log.contains(text)))
            .await
            .unwrap()
            .clone()
    }

    /// Returns a request builder for the test to customise and pass to [`Reply::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match &self.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> Reply {
        Reply::to(self.request(method, path).body(body.to_string())).await
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body).await
    }

    /// Registers one agent or a list of agents, and asserts that this succeeds.
    pub async fn register(&self, agents: Value) -> Value {
        self.post("/agents", agents).await.expect(201)
    }

    /// Routes a request, and asserts that this succeeds.
    pub async fn route(&self, request: Value) -> Value {
        self.post("/route", request).await.expect(200)
    }

    /// Posts a request with `stream` set.
    pub async fn stream(&self, path: &str, mut request: Value) -> Events {
        request["stream"] = true.into();
        Events::to(self.request(Method::POST, path).body(request.to_string())).await
    }
}
