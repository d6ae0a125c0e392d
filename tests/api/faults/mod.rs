//! What the router does when things around it go wrong, and when it is itself ended.

mod breakers;
mod cache;
mod capacity;
mod clients;
mod endings;
mod limits;
mod logs;
mod recording;
mod upstreams;

use reqwest::Method;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Mock, Model, Reply, Seen, TestApp, eventually};

/// Sends a request to `/route` and does not wait. Dropping the handle hangs up.
fn begin(app: &TestApp, request: Value) -> AbortOnDropHandle<Reply> {
    let request = app
        .request(Method::POST, "/route")
        .body(request.to_string());
    AbortOnDropHandle::new(tokio::spawn(Reply::to(request)))
}

/// The error code of a request whose one agent fails.
async fn failure(app: &TestApp, request: Value) -> String {
    let reply = app.post("/route", request).await;
    let code = reply.json["results"][0]["error"]["code"].as_str();
    code.unwrap_or_else(|| panic!("{}", reply.text)).to_owned()
}

/// The sum of the series of `/metrics` that start like this.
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

/// A model that holds its answers back until the sender says `true`.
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

/// Holds the most memory that the process has ever had to a cap, where the system tells.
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
