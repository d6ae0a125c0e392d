//! Reads the router's replies, both buffered and streamed.

use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use super::soon;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = soon(request.send()).await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = soon(response.text()).await.unwrap();
        Self {
            status,
            headers,
            json: serde_json::from_str(&text).unwrap_or_default(),
            text,
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// Asserts that the reply has this status, and returns its body.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    /// Asserts that the reply is a problem with this status and code, and returns its `detail`.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> &str {
        assert_eq!(
            (self.status, self.json["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text
        );
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(self.json["status"], status);
        self.json["detail"].as_str().unwrap()
    }
}

/// A stream of server-sent events. Dropping it disconnects from the server.
pub struct Events {
    response: Response,
    unread: Vec<u8>,
}

impl Events {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = soon(request.send()).await.unwrap();
        if response.status() != 200 {
            panic!("{}: {}", response.status(), response.text().await.unwrap());
        }
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self {
            response,
            unread: Vec::new(),
        }
    }

    /// Returns the next event or comment, exactly as it was sent.
    pub async fn next_raw(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let frame: Vec<u8> = self.unread.drain(..end + 2).collect();
                return Some(str::from_utf8(&frame).unwrap().trim_end().to_owned());
            }
            self.unread
                .extend(soon(self.response.chunk()).await.unwrap()?);
        }
    }

    /// Returns the next event's name (empty if it has none) and data (a string if it is not JSON).
    pub async fn next(&mut self) -> Option<(String, Value)> {
        loop {
            let frame = self.next_raw().await?;
            let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
            if let Some(data) = field("data: ") {
                let name = field("event: ").unwrap_or_default().to_owned();
                return Some((name, serde_json::from_str(data).unwrap_or(data.into())));
            }
        }
    }

    /// Reads the stream to its end, and returns the remaining events.
    pub async fn rest(mut self) -> Vec<(String, Value)> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}
