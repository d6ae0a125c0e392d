//! Finds and reads an agent card, of version 1.0 or 0.3, and settles where calls go.

use reqwest::Method;
use serde_json::Value;
use url::{Host, Url};

use super::wire::{Binding, Interface, Version};
use crate::dispatch::protocol::Discovery;
use crate::dispatch::protocol::endpoint::{Endpoint, below};
use crate::dispatch::{Call, CallError, CallErrorCode};
use crate::json;
use crate::outbound::{AddressGuard, Lease, parse_url, without_query};

/// The card's name since 0.3, and its older one.
const CARD_NAMES: [&str; 2] = ["agent-card.json", "agent.json"];
/// Cards have a few kilobytes. This one is read into a tree, which takes many times its size.
const MAX_CARD_BYTES: usize = 1024 * 1024;

pub(super) struct Card {
    pub interface: Interface,
    pub profile: Discovery,
}

/// Tries each place where the card may be. The error names them all.
pub(super) async fn fetch(endpoint: &Endpoint, call: Option<&Call>) -> Result<Card, CallError> {
    let registered = endpoint.sample_url();
    let (mut tried, mut first) = (Vec::new(), None);
    for place in places(registered) {
        let error = match download(endpoint, &place, call).await {
            Ok(card) => match read(&card, registered, &place, &endpoint.client.guard) {
                Ok(card) => return Ok(card),
                Err(fault) => CallError::of(CallErrorCode::BadReply, endpoint.excerpt(&fault)),
            },
            Err(error) => error,
        };
        tried.push(format!("GET {}: {error}", without_query(&place)));
        let is_unreachable = error.code == CallErrorCode::AgentUnreachable;
        first.get_or_insert(error);
        if is_unreachable {
            break;
        }
    }
    let message = format!("has no usable agent card; tried {}", tried.join("; "));
    Err(CallError {
        message: endpoint.redactor.clean(&message),
        ..first.unwrap_or_else(|| CallError::new(""))
    })
}

fn names_the_card(url: &Url) -> bool {
    url.path().ends_with(".json")
}

fn places(registered: &Url) -> Vec<Url> {
    if names_the_card(registered) {
        return vec![registered.clone()];
    }
    let mut root = registered.clone();
    root.set_path("/");
    let mut bases = vec![registered, &root];
    bases.dedup();
    let places = |base| CARD_NAMES.map(|name| below(base, [".well-known", name]));
    bases.into_iter().flat_map(places).collect()
}

async fn download(endpoint: &Endpoint, url: &Url, call: Option<&Call>) -> Result<Value, CallError> {
    let request = endpoint.request(Method::GET, url.clone(), None, call)?;
    let lease = call.map_or_else(Lease::default, |call| call.lease.clone());
    let body = endpoint.body(endpoint.send(request).await?, &lease);
    let body = body.bytes().await?;
    if body.len() > MAX_CARD_BYTES {
        let message = format!("the card is larger than {MAX_CARD_BYTES} bytes");
        return Err(CallError::of(CallErrorCode::ReplyTooLarge, message));
    }
    endpoint.parse(&String::from_utf8_lossy(json::without_bom(&body)), "JSON")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().map(str::trim).filter(|t| !t.is_empty())
}

/// Any member may be absent or of another type; only an interface is needed.
fn read(card: &Value, registered: &Url, place: &Url, guard: &AddressGuard) -> Result<Card, String> {
    let current = items(&card["supportedInterfaces"]).map(|entry| {
        let version = text(&entry["protocolVersion"]).unwrap_or("1.0");
        (entry, text(&entry["protocolBinding"]), version)
    });
    let older = items(&card["additionalInterfaces"]).map(|entry| (entry, &entry["transport"]));
    let older = [(card, &card["preferredTransport"])]
        .into_iter()
        .chain(older);
    let older_version = text(&card["protocolVersion"]).unwrap_or("0.3");
    let older = older.map(|(entry, binding)| (entry, text(binding), older_version));

    let mut faults = Vec::new();
    for (entry, binding, version) in current.chain(older) {
        let Some(named) = text(&entry["url"]) else {
            continue;
        };
        let binding = binding.unwrap_or("JSONRPC");
        let Some((binding, version)) = Binding::named(binding).zip(Version::named(version)) else {
            faults.push(format!(
                "the card offers {binding} {version}, and the router speaks JSONRPC and HTTP+JSON, 1.0 and 0.3"
            ));
            continue;
        };
        match address(named, registered, place, guard) {
            Ok(url) => {
                let mut modes = items(&card["defaultOutputModes"]).filter_map(text);
                let interface = Interface {
                    url: url.into(),
                    binding,
                    version,
                    tenant: text(&entry["tenant"]).map(String::from),
                    streams: card["capabilities"]["streaming"] == true,
                    gives_data: modes.any(|mode| mode.ends_with("json")),
                };
                let profile = profile(card);
                return Ok(Card { interface, profile });
            }
            Err(rule) => faults.push(format!("the card's URL {rule}")),
        }
    }
    let none = || "the card names no URL to call".to_owned();
    Err(faults.into_iter().next().unwrap_or_else(none))
}

/// The skills say what the agent does, often better than its own description.
fn profile(card: &Value) -> Discovery {
    let skills = || items(&card["skills"]);
    let mut lines = indexmap::IndexSet::new();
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

/// Where calls go. A card often names the address that its server has at home, which is wrong
/// behind a proxy or in a container, so the registered origin wins. Only a card that was
/// registered by its own URL may be kept apart from its agent.
fn address(
    named: &str,
    registered: &Url,
    place: &Url,
    guard: &AddressGuard,
) -> Result<Url, String> {
    let named = parse_url(place.join(named).as_ref().map_or(named, Url::as_str))?;
    AddressGuard::default().check(&named)?;
    let is_elsewhere = named.origin() != registered.origin();
    if is_elsewhere && names_the_card(registered) && !is_placeholder(&named, registered) {
        return guard.check(&named).map(|()| named);
    }
    let trimmed = |url: &Url| url.path().trim_end_matches('/').to_owned();
    let base = place.path().split_once("/.well-known/");
    let base = base.map_or("", |(base, _)| base);
    if !names_the_card(registered)
        && base != trimmed(registered)
        && trimmed(&named) != trimmed(registered)
    {
        return Err("is not the registered one, so this is another agent's card".into());
    }
    let mut url = registered.clone();
    // A proxy that serves the agent under a prefix hides that prefix from it.
    match is_elsewhere && !format!("{}/", named.path()).starts_with(&format!("{base}/")) {
        true => url.set_path(&format!("{base}{}", named.path())),
        false => url.set_path(named.path()),
    }
    url.set_query(registered.query().or(named.query()));
    Ok(url)
}

/// Whether a card's URL can only mean "this server".
fn is_placeholder(named: &Url, registered: &Url) -> bool {
    let ip = |url: &Url| match url.host()? {
        Host::Ipv4(ip) => Some(std::net::IpAddr::from(ip)),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
        Host::Domain(_) => None,
    };
    let is_loopback = |url: &Url| ip(url).is_some_and(|ip| ip.is_loopback());
    let last_label = named
        .domain()
        .and_then(|name| name.trim_end_matches('.').rsplit('.').next());
    last_label == Some("localhost")
        || ip(named).is_some_and(|ip| ip.is_unspecified())
        || (is_loopback(named) && !is_loopback(registered))
        || (named.host() == registered.host() && named.scheme() != registered.scheme())
}

#[cfg(test)]
mod tests;
