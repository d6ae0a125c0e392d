//! Tests of how the router behaves when its clients or upstreams fail, and when it is stopped.

mod agent_connections;
mod breakers;
mod cache;
mod capacity;
mod clients;
#[cfg(unix)]
mod connections;
mod fairness;
mod handover;
mod limits;
mod log_reader;
mod logs;
mod memory;
mod model_breakers;
mod recording;
mod shutdown;
mod store;
mod upstreams;

use reqwest::Method;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Mock, Model, Reply, Seen, TestApp, eventually};

/// Sends a request to `/route` in the background. Dropping the handle disconnects the client.
fn begin(app: &TestApp, request: Value) -> AbortOnDropHandle<Reply> {
    let request = app
        .request(Method::POST, "/route")
        .body(request.to_string());
    AbortOnDropHandle::new(tokio::spawn(Reply::to(request)))
}

/// Sends a request whose only agent fails, and returns that agent's error code.
async fn failure(app: &TestApp, request: Value) -> String {
    let reply = app.post("/route", request).await;
    let code = reply.json["results"][0]["error"]["code"].as_str();
    code.unwrap_or_else(|| panic!("{}", reply.text)).to_owned()
}

/// Returns the sum of the `/metrics` series that begin with `start`.
async fn metric(app: &TestApp, start: &str) -> f64 {
    let text = app.get("/metrics").await.text;
    let series = text.lines().filter(|line| line.starts_with(start));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

async fn in_flight_reaches(app: &TestApp, count: u32) {
    eventually(async || metric(app, "router_in_flight ").await == f64::from(count)).await;
}

/// Starts a model that delays its answers until `true` is sent on the returned channel.
async fn held_model() -> (Mock, watch::Sender<bool>) {
    let (release, released) = watch::channel(false);
    let model = Mock::start(move |seen: Seen| {
        let mut released = released.clone();
        async move {
            released.wait_for(|released| *released).await.ok();
            Model::answer(&seen)
        }
    });
    (model.await, release)
}

/// Asserts that the process's peak memory is under a limit, on systems that report it.
fn assert_memory_under(app: &TestApp, mebibytes: usize) {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", app.pid())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        let peak = peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() / 1024;
        println!("the peak was {peak} MiB");
        assert!(peak < mebibytes, "it took {peak} MiB");
    }
}
