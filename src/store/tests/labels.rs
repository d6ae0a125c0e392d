//! Stored labels and learning records.

use futures_util::future::join_all;

use super::{for_each_database, open};
use crate::agent::Scope;
use crate::store::{
    Cursor, LabelFilter, LabelRecord, LabelSource, LabelVectorRow, ScopedRouter, Store, StoredLabel,
};

fn label(id: &str, source: &str, agents: &[&str]) -> StoredLabel {
    StoredLabel {
        id: id.into(),
        router: ScopedRouter::default(),
        source: serde_json::from_value(source.into()).unwrap(),
        agents: agents.iter().map(ToString::to_string).collect(),
        time_ms: 1,
        record: LabelRecord::new(id.into()),
    }
}

fn vector(id: &str) -> LabelVectorRow {
    LabelVectorRow {
        label_id: id.into(),
        encoder: "e".into(),
        vector: vec![0, 255],
    }
}

/// Returns the id and the agents of each label that was written after this version.
async fn since(store: &Store, version: i64) -> Vec<String> {
    let mut position = (version + 1, String::new());
    let rows = store.labels_after(&mut position).await.unwrap().unwrap();
    let describe = |row: StoredLabel| format!("{}:{}", row.id, row.agents.join("+"));
    rows.into_iter().map(describe).collect()
}

#[tokio::test]
async fn a_models_label_neither_replaces_nor_deletes_feedback() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let first = [label("1", "feedback", &[]), label("2", "model", &["a"])];
        let vectors = ["1", "2", "deleted meanwhile"].map(vector);
        store.save_labels(&first, &vectors).await.unwrap();
        let second = [label("1", "model", &["b"]), label("2", "model", &["b"])];
        store.save_labels(&second, &[]).await.unwrap();
        assert_eq!(since(&store, 0).await, ["1:", "2:b"]);
        assert_eq!(since(&store, 1).await, ["2:b"]);
        let filter = LabelFilter {
            limit: 1,
            before: Cursor::START,
            source: Some(LabelSource::Feedback),
            router: None,
            agent: None,
            scope: Default::default(),
        };
        let page = store.labels(&filter).await.unwrap();
        assert_eq!((&*page.items[0].id, page.next), ("1", None));
        let naming_b = LabelFilter {
            source: None,
            agent: Some("b".into()),
            ..filter
        };
        let page = store.labels(&naming_b).await.unwrap();
        assert_eq!((&*page.items[0].id, page.next), ("2", None));
        assert_eq!(store.count_corrections().await.unwrap().get("b"), None);

        let ids = ["1".to_owned(), "2".to_owned()];
        store.delete_learned_labels(&ids).await.unwrap();
        store.delete_all_learned().await.unwrap();
        assert_eq!(store.label_ids().await.unwrap(), ["1"]);
        let vectors = async |encoder| store.label_vectors(encoder, &["1", "2"]).await.unwrap();
        assert_eq!(vectors("e").await, [("1".into(), vec![0, 255])].into());
        assert!(vectors("another").await.is_empty());
        assert!(store.delete_label("1").await.unwrap());
        assert!(vectors("e").await.is_empty());
    })
    .await;
}

#[tokio::test]
async fn labels_can_be_listed_by_their_scope() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let scope = Scope::limited_to(["shop".into()]);
        let teams = StoredLabel {
            router: ScopedRouter::new("", &scope),
            ..label("1", "feedback", &[])
        };
        let rows = [teams, label("2", "feedback", &[])];
        store.save_labels(&rows, &[]).await.unwrap();
        let filter = LabelFilter {
            limit: 9,
            before: Cursor::START,
            source: None,
            router: None,
            agent: None,
            scope,
        };
        let found = store.labels(&filter).await.unwrap().items;
        assert_eq!(format!("{found:?}"), format!("{:?}", &rows[..1]));
    })
    .await;
}

#[tokio::test]
async fn removing_an_agent_removes_it_from_the_labels() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let labels = [
            label("1", "feedback", &["a"]),
            label("2", "model", &["b", "a", "c"]),
            label("3", "model", &["aa"]),
            label("4", "model", &[]),
        ];
        store.save_labels(&labels, &[]).await.unwrap();
        assert!(store.commit(0, &[], &["a".into()].into()).await.unwrap());
        assert_eq!(since(&store, 0).await, ["3:aa", "4:", "2:b+c"]);
        assert_eq!(store.label_versions().await.unwrap(), (2, 2));
    })
    .await;
}

#[tokio::test]
async fn concurrent_updates_of_a_learning_record_are_all_kept() {
    for_each_database(async |url| {
        let stores = [open(&url).await, open(&url).await];
        let append = |old: Option<&str>| format!("{}x", old.unwrap_or_default());
        let updates = (0..8).map(|n| stores[n % 2].update_learning_record("shop", append));
        assert!(join_all(updates).await.iter().all(Result::is_ok));
        let records = stores[0].learning_records().await.unwrap();
        assert_eq!(records, [("shop".into(), "x".repeat(8))]);
    })
    .await;
}
