//! The stored decision log.

use super::{for_each_database, open};
use crate::agent::Scope;
use crate::store::{Cursor, DecisionColumns, DecisionFilter, Origin};

static NO_ORIGIN: std::sync::LazyLock<Origin> = std::sync::LazyLock::new(Origin::default);

fn decision(id: &str, time_ms: i64) -> DecisionColumns<'_> {
    DecisionColumns {
        id,
        time_ms,
        owner: "",
        scope: Scope::default(),
        teams: Scope::limited_to([]),
        router: "",
        conversation_id: "",
        request_id: id,
        agents: Vec::new(),
        is_fallback: false,
        is_no_match: false,
        is_declined: false,
        probability: None,
        origin: &NO_ORIGIN,
    }
}

fn all() -> DecisionFilter {
    DecisionFilter {
        limit: 10,
        before: Cursor::START,
        since_ms: 0,
        agent: None,
        agent_part: None,
        owner: None,
        scope: Default::default(),
        router: None,
        conversation_id: None,
        request_id: None,
        fallback: None,
        no_match: None,
        declined: None,
        below: None,
    }
}

#[tokio::test]
async fn each_filter_selects_the_same_decisions_as_it_does_in_memory() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let wanted = DecisionColumns {
            owner: "web",
            scope: Scope::limited_to(["a'\n".into()]),
            teams: Scope::limited_to(["hr".into(), "it".into()]),
            router: "shop",
            conversation_id: "c'1",
            agents: vec!["請求".into(), "a_b".into()],
            is_fallback: true,
            is_no_match: true,
            probability: Some(0.59),
            ..decision("1", 5)
        };
        let other = DecisionColumns {
            agents: vec!["axb".into(), "請求書".into()],
            probability: Some(0.6),
            ..decision("2", 5)
        };
        let rows = [(wanted, "wanted".into()), (other, "other".into())];
        store.save_decisions(&rows).await.unwrap();
        store.save_decisions(&rows).await.unwrap();
        let changes: [fn(&mut DecisionFilter); 12] = [
            |it| it.agent = Some("請求".into()),
            |it| it.agent_part = Some("_".into()),
            |it| it.owner = Some("web".into()),
            |it| it.scope = Scope::limited_to(["b", "a'\n"].map(String::from)),
            |it| it.scope = Scope::limited_to(["c", "it"].map(String::from)),
            |it| it.router = Some("shop".into()),
            |it| it.conversation_id = Some("c'1".into()),
            |it| it.request_id = Some("1".into()),
            |it| it.fallback = Some(true),
            |it| it.no_match = Some(true),
            |it| it.below = Some(0.6),
            |it| (it.before.time_ms, it.before.id) = (5, "2".into()),
        ];
        for (index, change) in changes.into_iter().enumerate() {
            let mut filter = all();
            change(&mut filter);
            let found = store.decisions(&filter).await.unwrap().items;
            assert_eq!(found, ["wanted"], "{index}");
            assert!(
                filter.matches(&rows[0].0) && !filter.matches(&rows[1].0),
                "{index}"
            );
        }
        assert_eq!(store.decision("2", 5).await.unwrap().unwrap(), "other");
        assert_eq!(store.decision("2", 6).await.unwrap(), None);
    })
    .await;
}

#[tokio::test]
async fn pruning_keeps_the_newest_decisions_within_both_limits() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let ids = Vec::from_iter((1000..2200).map(|n| n.to_string()));
        let rows = ids
            .iter()
            .zip(0..)
            .map(|(id, n)| (decision(id, n / 2), id.clone()));
        store.save_decisions(&Vec::from_iter(rows)).await.unwrap();
        let kept = async || store.decisions(&all()).await.unwrap().items;
        store.prune_decisions(0, 3).await.unwrap();
        assert_eq!(kept().await, ["2199", "2198", "2197"]);
        store.prune_decisions(599, 3).await.unwrap();
        assert_eq!(kept().await, ["2199", "2198"]);
    })
    .await;
}

#[tokio::test]
async fn pruning_takes_from_the_keys_that_have_the_most_decisions() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let ids = ["a1", "b1", "b2", "b3", "c1", "c2", "c3", "c4"];
        let rows = ids.into_iter().zip(0..).map(|(id, time_ms)| {
            let row = DecisionColumns {
                owner: &id[..1],
                ..decision(id, time_ms)
            };
            (row, id.to_owned())
        });
        store.save_decisions(&Vec::from_iter(rows)).await.unwrap();
        store.prune_decisions(0, 5).await.unwrap();
        let kept = store.decisions(&all()).await.unwrap().items;
        assert_eq!(kept, ["c4", "c3", "b3", "b2", "a1"]);
    })
    .await;
}
