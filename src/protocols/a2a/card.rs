//! Finds and parses an agent card of version 1.0 or 0.3, and determines the URL to call.

use hyper::Method;
use indexmap::IndexSet;
use serde_json::Value;
use url::Url;

use super::version::Version;
use super::wire::{Binding, Interface};
use crate::dispatch::{Call, CallError, CallErrorCode};
use crate::json;
use crate::outbound::{AddressGuard, CappedBody, ip_address, is_local, parse_url, without_query};
use crate::protocols::Discovery;
use crate::protocols::endpoint::{AgentEndpoint, with_path_segments};

/// The card's file name since version 0.3, followed by its earlier name.
const CARD_NAMES: [&str; 2] = ["agent-card.json", "agent.json"];
/// Cards are normally a few kilobytes. A card is parsed into a JSON tree, which needs many times
/// its size in memory.
const MAX_CARD_BYTES: usize = 1024 * 1024;
/// Each prefix that a proxy may have replaced can cost the first call one request.
const MAX_PROXY_PREFIXES: usize = 6;

pub(super) struct Card {
    pub interface: Interface,
    pub profile: Discovery,
}

/// Tries each URL at which the card may be served. The error lists all that were tried.
pub(super) async fn fetch(
    endpoint: &AgentEndpoint,
    call: Option<&Call>,
) -> Result<Card, CallError> {
    let registered = endpoint.sample_url();
    let mut tried = Vec::new();
    let mut first_error = None;
    for card_url in candidate_urls(registered) {
        let error = match download(endpoint, &card_url, call).await {
            Ok(card) => match parse_card(&card, registered, &card_url, &endpoint.client.guard) {
                Ok(card) => return Ok(card),
                Err(problem) => CallError::of(CallErrorCode::BadReply, endpoint.excerpt(&problem)),
            },
            Err(error) => error,
        };
        tried.push(format!("GET {}: {error}", without_query(&card_url)));
        if error.code == CallErrorCode::Overloaded {
            return Err(error);
        }
        let is_unreachable = error.code == CallErrorCode::AgentUnreachable;
        first_error.get_or_insert(error);
        if is_unreachable {
            break;
        }
    }
    let message = format!("has no usable agent card; tried {}", tried.join("; "));
    let error = first_error.unwrap_or_else(|| CallError::new(""));
    Err(error.reworded(|_| endpoint.upstream.redactor.clean(&message)))
}

/// Nothing tells a card's own URL from an agent's address, unless it ends in `.json`.
fn candidate_urls(registered: &Url) -> IndexSet<Url> {
    let mut root = registered.clone();
    root.set_path("/");
    let urls_under = |base| CARD_NAMES.map(|name| with_path_segments(base, [".well-known", name]));
    let well_known = [registered, &root].into_iter().flat_map(urls_under);
    let well_known = well_known.filter(|_| !registered.path().ends_with(".json"));
    well_known.chain([registered.clone()]).collect()
}

async fn download(
    endpoint: &AgentEndpoint,
    url: &Url,
    call: Option<&Call>,
) -> Result<Value, CallError> {
    let request = endpoint.request(Method::GET, url.clone(), None, call)?;
    let mut reader = CappedBody::new(endpoint.send(request).await?, endpoint.limit(call));
    let body = reader.read_to_end().await?;
    if body.len() > MAX_CARD_BYTES {
        let message = format!("the card is larger than {MAX_CARD_BYTES} bytes");
        return Err(CallError::of(CallErrorCode::ReplyTooLarge, message));
    }
    let text = String::from_utf8_lossy(json::without_bom(&body));
    endpoint.parse(&text, "JSON")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|t| !t.is_empty())
}

/// Any field may be missing or have an unexpected type. Only a usable interface is required.
fn parse_card(
    card: &Value,
    registered: &Url,
    card_url: &Url,
    guard: &AddressGuard,
) -> Result<Card, String> {
    let v1_interfaces = items(&card["supportedInterfaces"]).map(|entry| {
        let version = text(&entry["protocolVersion"]).unwrap_or("1.0");
        (entry, text(&entry["protocolBinding"]), version)
    });
    let v03_version = text(&card["protocolVersion"]).unwrap_or("0.3");
    let preferred = (card, text(&card["preferredTransport"]), v03_version);
    let additional = items(&card["additionalInterfaces"])
        .map(|entry| (entry, text(&entry["transport"]), v03_version));

    let mut problems = Vec::new();
    for (entry, binding, version) in v1_interfaces.chain([preferred]).chain(additional) {
        let Some(advertised) = text(&entry["url"]) else {
            continue;
        };
        let binding = binding.unwrap_or("JSONRPC");
        let Some((binding, version)) = Binding::from_name(binding).zip(Version::from_name(version))
        else {
            problems.push(format!(
                "the card offers {binding} {version}, and the router speaks JSONRPC and HTTP+JSON, 1.0 and 0.3"
            ));
            continue;
        };
        match resolve_call_urls(advertised, registered, card_url, guard) {
            Ok(urls) => {
                let mut urls = urls.into_iter().map(String::from);
                let mut modes = items(&card["defaultOutputModes"]).filter_map(text);
                let interface = Interface {
                    url: urls.next().unwrap_or_default(),
                    other_urls: urls.collect(),
                    binding,
                    version,
                    tenant: text(&entry["tenant"]).map(String::from),
                    streams: card["capabilities"]["streaming"] == true,
                    gives_data: modes.any(|mode| mode.ends_with("json")),
                };
                let profile = profile(card);
                return Ok(Card { interface, profile });
            }
            Err(rule) => problems.push(format!("the card's URL {rule}")),
        }
    }
    let no_url = || "the card names no URL to call".to_owned();
    Err(problems.into_iter().next().unwrap_or_else(no_url))
}

/// Builds the agent's name, description and examples. The skills are included because they often
/// describe the agent better than its own description does.
fn profile(card: &Value) -> Discovery {
    let skills = || items(&card["skills"]);
    let mut lines = IndexSet::new();
    lines.extend(text(&card["description"]));
    lines.extend(skills().filter_map(|skill| text(&skill["description"])));
    let examples = skills().flat_map(|skill| items(&skill["examples"]).filter_map(text));
    Discovery {
        name: text(&card["name"]).map(String::from),
        description: (!lines.is_empty()).then(|| Vec::from_iter(lines).join("\n")),
        examples: examples.map(String::from).collect(),
        metadata: None,
    }
}

/// Returns the URLs at which the agent may be, the most likely first. A card often advertises its
/// server's local address, which is wrong behind a proxy or in a container, so the registered origin
/// takes precedence. A card may point to another origin only if the agent was registered by the
/// card's own URL.
fn resolve_call_urls(
    advertised: &str,
    registered: &Url,
    card_url: &Url,
    guard: &AddressGuard,
) -> Result<Vec<Url>, String> {
    let joined = card_url.join(advertised);
    let advertised = parse_url(joined.as_ref().map_or(advertised, Url::as_str))?;
    AddressGuard::default().check(&advertised)?;
    let is_card_url = card_url == registered;
    let is_other_origin = advertised.origin() != registered.origin();
    if is_other_origin && is_card_url && !is_placeholder(&advertised, registered) {
        return guard.check(&advertised).map(|()| vec![advertised]);
    }
    let trimmed = |url: &Url| url.path().trim_end_matches('/').to_owned();
    let base = card_url.path().split_once("/.well-known/");
    let base = base.map_or("", |(base, _)| base);
    if !is_card_url && base != trimmed(registered) && trimmed(&advertised) != trimmed(registered) {
        return Err("is not the registered one, so this is another agent's card".into());
    }
    let path = advertised.path();
    let is_under_base = format!("{path}/").starts_with(&format!("{base}/"));
    let mut paths = IndexSet::new();
    if is_under_base || !is_other_origin {
        paths.insert(path.to_owned());
    }
    if !is_under_base {
        paths.extend(paths_behind_proxy(base, path));
    }
    let url_with = |path: String| {
        let mut url = registered.clone();
        url.set_path(&path);
        url.set_query(registered.query().or(advertised.query()));
        url
    };
    Ok(paths.into_iter().map(url_with).collect())
}

/// A proxy that serves an agent at `base` replaces some prefix of the agent's own `path` with it,
/// and the card does not say which. The likeliest prefix ends in the same segment as `base`, as
/// with `/public/shop` and `/inner/shop`. After that come the empty prefix, and ever longer ones.
fn paths_behind_proxy(base: &str, path: &str) -> impl Iterator<Item = String> {
    let slashes = path.match_indices('/').map(|(index, _)| index);
    let prefix_ends = slashes.chain([path.len()]).take(MAX_PROXY_PREFIXES);
    let last_segment = &base[base.rfind('/').unwrap_or_default()..];
    let mut prefix_ends: Vec<usize> = prefix_ends.collect();
    prefix_ends.sort_by_key(|&end| !path[..end].ends_with(last_segment));
    let paths = prefix_ends.into_iter();
    paths.map(move |end| format!("{base}{}", &path[end..]))
}

/// Whether a card's URL can only mean "this server".
fn is_placeholder(advertised: &Url, registered: &Url) -> bool {
    let is_loopback = |url: &Url| ip_address(url).is_some_and(|ip| ip.is_loopback());
    let are_both_loopback = is_loopback(advertised) && is_loopback(registered);
    (is_local(advertised) && !are_both_loopback)
        || (advertised.host() == registered.host() && advertised.scheme() != registered.scheme())
}

#[cfg(test)]
mod tests;
