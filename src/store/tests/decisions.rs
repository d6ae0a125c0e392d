//! The stored decision log.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{execute, for_each_database, open};
use crate::agent::Scope;
use crate::store::{Cursor, Database, DecisionColumns, DecisionFilter, Origin, Store, StoreUrl};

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

fn tags(list: &str) -> Scope {
    Scope::limited_to(list.split_terminator(',').map(String::from))
}

#[tokio::test]
async fn the_pages_of_any_key_hold_the_same_decisions_as_in_memory() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let mut random = fastrand::Rng::with_seed(1);
        let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
        let ids = Vec::from_iter((100..300).map(|n| n.to_string()));
        let rows = Vec::from_iter(ids.iter().zip(0..).map(|(id, n)| {
            let row = DecisionColumns {
                owner: pick(&["", "web", "app"]),
                scope: match pick(&["", "a", "b", "a,b"]) {
                    "" => Scope::default(),
                    list => tags(list),
                },
                teams: tags(pick(&["", "a", "b,c"])),
                conversation_id: pick(&["", "chat"]),
                // Other requests bring the id of this decision as their own.
                request_id: if id == "200" {
                    id
                } else {
                    pick(&["200", "other"])
                },
                ..decision(id, n / 7)
            };
            (row, id.clone())
        }));
        store.save_decisions(&rows).await.unwrap();
        let changes: [fn(&mut DecisionFilter); 7] = [
            |_| (),
            |it| it.since_ms = 20,
            |it| it.owner = Some("web".into()),
            |it| it.request_id = Some("200".into()),
            |it| it.conversation_id = Some("chat".into()),
            |it| it.conversation_id = Some(String::new()),
            |it| (it.owner, it.conversation_id) = (Some("app".into()), Some("chat".into())),
        ];
        for scope in [
            Scope::default(),
            tags("a"),
            tags("a,b"),
            tags("c"),
            tags("d"),
        ] {
            for (index, change) in changes.iter().enumerate() {
                let mut filter = all();
                filter.scope = scope.clone();
                change(&mut filter);
                let matching = rows.iter().rev().filter(|it| filter.matches(&it.0));
                let expected = Vec::from_iter(matching.map(|it| it.1.clone()));
                let mut pages = Vec::new();
                loop {
                    let page = store.decisions(&filter).await.unwrap();
                    pages.extend((!page.items.is_empty()).then_some(page.items));
                    let Some(next) = page.next else { break };
                    filter.before = next;
                }
                assert_eq!(
                    pages,
                    Vec::from_iter(expected.chunks(10)),
                    "{scope} {index}"
                );
            }
        }
    })
    .await;
}

/// Counts the steps that SQLite takes for some work on a store that is in memory.
async fn steps(store: &Store, work: impl Future) -> usize {
    let Database::Sqlite(pools, _) = &store.database else {
        unreachable!()
    };
    let count = Arc::new(AtomicUsize::new(0));
    let (counter, mut connection) = (count.clone(), pools.readers.acquire().await.unwrap());
    let mut handle = connection.lock_handle().await.unwrap();
    handle.set_progress_handler(1, move || counter.fetch_add(1, Relaxed) < usize::MAX);
    drop(handle);
    drop(connection);
    work.await;
    count.load(Relaxed)
}

#[tokio::test]
async fn pages_look_ups_and_erasures_take_no_more_steps_in_a_larger_log() {
    // The oldest decisions are those of a team that has since been idle.
    const GROW: &str = "WITH RECURSIVE numbers (n) AS (\
            SELECT COUNT(*) + 1 FROM router_decisions UNION ALL SELECT n + 1 FROM numbers LIMIT 1000) \
        INSERT INTO router_decisions (id, time_ms, owner, key_tags, teams, router, conversation_id, \
            request_id, agents, is_fallback, is_no_match, record) \
        SELECT n, n, iif(n < 50, 'old', 'web'), '', iif(n < 50, '[\"idle\"]', '[\"busy\"]'), '', \
            'c' || (n / 5), iif(n % 2, n, 'r' || n), '', FALSE, FALSE, '' FROM numbers";
    let changes: [fn(&mut DecisionFilter); 8] = [
        |_| (),
        |it| it.before.time_ms = 500,
        |it| it.owner = Some("old".into()),
        |it| it.request_id = Some("7".into()),
        |it| it.request_id = Some("r8".into()),
        |it| it.request_id = Some("absent".into()),
        |it| it.conversation_id = Some("c3".into()),
        |it| (it.owner, it.conversation_id) = (Some("web".into()), Some("absent".into())),
    ];
    let store = open(&StoreUrl::Memory).await;
    let mut counts = [Vec::new(), Vec::new()];
    for (counts, thousands) in counts.iter_mut().zip([1, 9]) {
        for _ in 0..thousands {
            execute(&store, GROW).await;
        }
        for scope in [Scope::default(), tags("busy"), tags("idle"), tags("none")] {
            for change in changes {
                let mut filter = all();
                filter.scope = scope.clone();
                change(&mut filter);
                let page = async { store.decisions(&filter).await.unwrap() };
                counts.push(steps(&store, page).await);
            }
        }
        let subject = store.conversation_subject("web", "absent");
        counts.push(steps(&store, async { store.erase(subject).await.unwrap() }).await);
    }
    let [small, large] = counts;
    let is_flat = small
        .iter()
        .zip(&large)
        .all(|(small, large)| *large < 2 * small);
    assert!(is_flat, "{small:?}\n{large:?}");
}
