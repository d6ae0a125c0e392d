//! Finds out whether the calls to two agents can go to the same URL.

use percent_encoding::percent_decode_str;
use url::Url;

use super::template::UrlTemplate;
use super::{AgentSpec, Protocol};

/// The URLs that an agent's calls can go to. It ignores the query, and the differences in spelling
/// that servers often ignore.
pub(crate) struct UrlClaim {
    /// The host, the port and the segments of the path.
    segments: Vec<String>,
    /// Whether calls can also go to longer paths.
    is_prefix: bool,
}

impl UrlClaim {
    pub(crate) fn of(agent: &AgentSpec) -> Option<Self> {
        let template = UrlTemplate::parse(&agent.url).ok()?;
        let [mut fixed, other] = template.samples.each_ref().map(segments);
        let shared = fixed.iter().zip(&other).take_while(|(a, b)| a == b).count();
        let has_variables = shared < fixed.len();
        fixed.truncate(shared);
        Some(Self {
            segments: fixed,
            // The other protocols add paths of their own to the URL.
            is_prefix: has_variables || !matches!(agent.protocol, Protocol::Http | Protocol::Mcp),
        })
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    fn contains(&self, other: &Self) -> bool {
        other.segments.starts_with(&self.segments)
            && (self.is_prefix || self.segments.len() == other.segments.len())
    }
}

fn segments(url: &Url) -> Vec<String> {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let port = url.port_or_known_default().unwrap_or_default();
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let whole = format!("{host}:{port}/{path}").to_lowercase();
    let segments = whole.split('/').filter(|segment| !segment.is_empty());
    segments.map(String::from).collect()
}
