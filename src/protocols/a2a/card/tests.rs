use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::outbound::HostRule;

fn read_at(card: &Value, registered: &str, guard: &AddressGuard) -> Result<Card, String> {
    let registered = registered.parse().unwrap();
    parse_card(card, &registered, &candidate_urls(&registered)[0], guard)
}

fn interface(card: &Value) -> Result<Interface, String> {
    read_at(card, "http://a/", &AddressGuard::default()).map(|card| card.interface)
}

fn call_url(advertised: &str, registered: &str) -> Result<String, String> {
    let card = read_at(
        &json!({"url": advertised}),
        registered,
        &AddressGuard::default(),
    );
    card.map(|card| card.interface.url)
}

#[test]
fn the_first_supported_interface_is_chosen() {
    let offer = |binding, version| json!({"url": "http://a/x", "protocolBinding": binding, "protocolVersion": version, "tenant": "t"});
    let offers = [
        offer("GRPC", "1.0"),
        offer("JSONRPC", "2.0"),
        offer("HTTP+JSON", "1.0.1"),
    ];
    let chosen = interface(&json!({"supportedInterfaces": offers, "url": "http://a/old"})).unwrap();
    assert_eq!(
        (chosen.binding, chosen.version),
        (Binding::Rest, Version::V1)
    );
    assert_eq!(chosen.tenant.as_deref(), Some("t"));

    let problem = interface(&json!({"supportedInterfaces": offers[..1]})).unwrap_err();
    assert!(problem.contains("offers GRPC 1.0"), "{problem}");
}

#[test]
fn an_older_card_is_read_in_either_spelling_of_its_version() {
    for version in ["0.3", "0.3.0"] {
        let chosen = interface(&json!({
            "url": "a:50051", "preferredTransport": "GRPC", "protocolVersion": version,
            "additionalInterfaces": [{"url": "http://a/rpc", "transport": "JSONRPC"}],
        }));
        let chosen = chosen.unwrap();
        assert_eq!(
            (chosen.version, &*chosen.url),
            (Version::V03, "http://a/rpc")
        );
    }
}

#[test]
fn the_registered_origin_overrides_the_origin_in_the_card() {
    for (advertised, registered, expected) in [
        ("http://localhost:8000", "http://a:9/", "http://a:9/"),
        (
            "http://box:8000/rpc",
            "https://a?key=k",
            "https://a/rpc?key=k",
        ),
        (
            "http://box/rpc",
            "https://a/billing",
            "https://a/billing/rpc",
        ),
        (
            "http://box/a2a/app",
            "https://a/a2a/app/",
            "https://a/a2a/app",
        ),
        ("https://a/rpc", "https://a/billing", "https://a/rpc"),
        ("/rpc", "https://a/", "https://a/rpc"),
        (
            "http://box/inner/shop",
            "https://a/public/shop",
            "https://a/public/shop",
        ),
        (
            "http://box/shop/rpc/",
            "https://a/public/shop",
            "https://a/public/shop/rpc/",
        ),
        (
            "http://box/workshop",
            "https://a/shop",
            "https://a/shop/workshop",
        ),
    ] {
        assert_eq!(call_url(advertised, registered).unwrap(), expected);
    }
}

#[test]
fn a_card_registered_by_its_own_url_may_point_elsewhere_but_not_at_the_routers_machine() {
    let card = "https://a/cards/billing.json";
    assert_eq!(call_url("https://b/rpc", card).unwrap(), "https://b/rpc");
    for local_host in [
        "localhost:8000",
        "x.localhost.",
        "0.0.0.0",
        "127.0.0.2",
        "[::1]",
        "[::ffff:127.0.0.1]",
        "a:8000",
    ] {
        assert_eq!(
            call_url(&format!("http://{local_host}/rpc"), card).unwrap(),
            "https://a/rpc"
        );
    }
}

#[test]
fn the_address_rules_apply_to_the_url_in_a_card() {
    for registered in ["http://a/", "http://a/card.json"] {
        for advertised in ["http://169.254.169.254/", "file:///x", "http://u:p@b/"] {
            assert!(call_url(advertised, registered).is_err(), "{advertised}");
        }
    }
    let allowed = Some(vec![HostRule::parse("a").unwrap()]);
    let card = read_at(
        &json!({"url": "http://b/"}),
        "http://a/c.json",
        &AddressGuard { allowed },
    );
    assert!(card.err().unwrap().contains("allowed_agent_hosts"));
}

#[test]
fn a_card_at_the_root_counts_only_if_it_names_the_registered_path() {
    let registered = "http://a/rpc".parse().unwrap();
    let root = &candidate_urls(&registered)[2];
    let guard = AddressGuard::default();
    assert_eq!(root.as_str(), "http://a/.well-known/agent-card.json");
    assert_eq!(
        resolve_call_urls("http://box/rpc", &registered, root, &guard),
        Ok(vec![registered.clone()])
    );
    assert!(resolve_call_urls("http://a/other", &registered, root, &guard).is_err());
}

#[test]
fn skills_add_to_the_description_and_give_the_examples() {
    let profile = profile(
        &json!({"name": "Billing", "description": "Money", "skills": [
            {"description": "Money", "examples": ["refund me", " ", 3]},
            {"description": "Invoices", "examples": null},
        ]}),
    );
    assert_eq!(profile.description.unwrap(), "Money\nInvoices");
    assert_eq!(profile.examples, ["refund me"]);
}

fn cards() -> impl Strategy<Value = Value> {
    let key = "url|supportedInterfaces|additionalInterfaces|protocol(Binding|Version)|skills|examples|name";
    let url =
        r"(https?://|//|/|)(a|b|localhost|169\.254\.0\.1|u@b)(:1)?(/|//b|/\.\.|\\b|\?q|#f){0,3}";
    let leaf = prop_oneof![
        4 => url.prop_map(Value::from),
        1 => r"JSONRPC|GRPC|1\.0|0\.3| ".prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    let object = move |inner| prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter);
    let field = leaf.prop_recursive(3, 16, 3, move |inner| {
        let list = prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from);
        prop_oneof![list, object(inner)]
    });
    object(field.boxed())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_card_redirects_calls_away_from_a_registered_base_url(card in cards()) {
        if let Ok(card) = read_at(&card, "https://a/x", &AddressGuard::default()) {
            prop_assert!(card.interface.url.starts_with("https://a/"));
            prop_assert!(card.interface.other_urls.iter().all(|url| url.starts_with("https://a/x")));
            prop_assert!(card.profile.examples.iter().all(|text| !text.trim().is_empty()));
            let stored = serde_json::to_value(&card.interface).unwrap();
            prop_assert!(!stored.as_object().unwrap().values().any(Value::is_null));
        }
    }
}
