//! One test suite that runs on every database. PostgreSQL is included when `TEST_POSTGRES_URL`
//! names a server on which the tests may create schemas, which `tests/interop/run` sets up.

mod conversations;
mod decisions;
mod examples;
mod labels;
mod runs;

use std::collections::HashMap;

use futures_util::future::join_all;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions};

use super::*;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Runs a test on an empty store of each persistent kind.
async fn for_each_database(test: impl AsyncFn(StoreUrl)) {
    let folder = tempfile::tempdir().unwrap();
    println!("on SQLite");
    test(StoreUrl::Sqlite(folder.path().join("new/store.db"))).await;
    let Ok(url) = std::env::var("TEST_POSTGRES_URL") else {
        return;
    };
    println!("on PostgreSQL");
    let options: PgConnectOptions = url.parse().unwrap();
    let schema = format!("test_{}", fastrand::u64(..));
    let create = sqlx::query(AssertSqlSafe(format!("CREATE SCHEMA {schema}")));
    create
        .execute(&mut options.connect().await.unwrap())
        .await
        .unwrap();
    let options = options.options([
        ("search_path", &*schema),
        // The store must not depend on the default isolation level.
        ("default_transaction_isolation", "serializable"),
    ]);
    test(StoreUrl::Postgres {
        options: Box::new(options),
        ignored: Vec::new(),
    })
    .await;
}

async fn open(url: &StoreUrl) -> Store {
    Store::open(url).await.unwrap()
}

async fn execute(store: &Store, statement: &'static str) {
    let outcome: Result<u64, StoreError> =
        transaction!(store, Access::Write, ROW_TIMEOUT, |connection| {
            sqlx::query(statement)
                .execute(connection)
                .await?
                .rows_affected()
        });
    outcome.unwrap();
}

fn row(key: &str, position: i64, revision: i64, record: &str) -> AgentRow {
    AgentRow {
        key: key.into(),
        position,
        revision,
        record: record.into(),
    }
}

fn write((owner, id): (&str, &str), ttl: Duration) -> ConversationWrite {
    ConversationWrite {
        owner: owner.into(),
        id: id.into(),
        expires_at: now_millis() + ttl.as_millis() as i64,
        ..ConversationWrite::default()
    }
}

async fn append(store: &Store, name: (&str, &str), ttl: Duration, text: &str) {
    let update = |old: String| Ok(old.replace("{}", "") + text);
    let written = store.write_conversation(&write(name, ttl), update).await;
    written.unwrap().unwrap();
}

async fn stored_record(store: &Store, owner: &str, id: &str) -> Option<String> {
    let rows = store.conversation(owner, id, usize::MAX).await;
    Some(rows.unwrap()?.record)
}

#[tokio::test]
async fn agents_keep_their_order_and_only_new_records_are_read() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let first = [
            row("z", 1, 1, "z1"),
            row("請求", 2, 1, "😀'"),
            row("a", 3, 1, "a1"),
        ];
        assert!(store.commit(0, &first, &[].into()).await.unwrap());
        assert!(
            store
                .commit(1, &[row("z", 1, 2, "z2")], &["a".into()].into())
                .await
                .unwrap()
        );
        store.close().await;

        let store = open(&url).await;
        assert_eq!(store.version().await.unwrap(), 2);
        assert_eq!(
            store.agents(0).await.unwrap(),
            [row("z", 1, 2, "z2"), row("請求", 2, 1, "😀'")]
        );
        assert_eq!(
            store.agents(1).await.unwrap(),
            [row("z", 1, 2, "z2"), row("請求", 2, 1, "")]
        );
    })
    .await;
}

#[tokio::test]
async fn exactly_one_of_concurrent_commits_on_the_same_version_succeeds() {
    for_each_database(async |url| {
        let stores = [open(&url).await, open(&url).await];
        let commit = async |n: usize| {
            let rows = [row(&n.to_string(), 1, 1, "r")];
            stores[n % 2].commit(0, &rows, &[].into()).await.unwrap()
        };
        let won = join_all((0..8).map(commit)).await;
        assert_eq!(won.iter().filter(|won| **won).count(), 1);
        let winner = won.iter().position(|won| *won).unwrap().to_string();
        assert_eq!(
            stores[0].agents(0).await.unwrap(),
            [row(&winner, 1, 1, "r")]
        );
        assert_eq!(stores[1].version().await.unwrap(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_commit_of_many_batches_is_atomic() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let rows = || (0..=2 * BATCH_ROWS as i64).map(|n| row(&format!("a{n}"), n, 1, "r"));
        execute(
            &store,
            "CREATE UNIQUE INDEX trap ON router_agents (position)",
        )
        .await;
        let conflicting: Vec<_> = rows().chain([row("last", 0, 1, "r")]).collect();
        store.commit(0, &conflicting, &[].into()).await.unwrap_err();
        assert_eq!(store.version().await.unwrap(), 0);
        assert_eq!(store.agents(0).await.unwrap(), []);

        let rows: Vec<_> = rows().collect();
        assert!(store.commit(0, &rows, &[].into()).await.unwrap());
        assert_eq!(store.agents(0).await.unwrap(), rows);
    })
    .await;
}

#[tokio::test]
async fn concurrent_updates_of_a_conversation_are_serialised() {
    for_each_database(async |url| {
        let stores = [open(&url).await, open(&url).await];
        join_all((0..20).map(|n| append(&stores[n % 2], ("key", "chat"), DAY, "x"))).await;
        assert_eq!(
            stored_record(&stores[0], "key", "chat").await.unwrap(),
            "x".repeat(20)
        );
    })
    .await;
}

#[tokio::test]
async fn a_conversation_belongs_to_its_owner_and_a_failed_update_leaves_it_alone() {
    for_each_database(async |url| {
        let store = open(&url).await;
        append(&store, ("one", "chat"), DAY, "mine").await;
        for id in ["chat", "new"] {
            let fail = |_| Err(StoreError::Down);
            store
                .write_conversation(&write(("one", id), DAY), fail)
                .await
                .unwrap_err();
        }
        assert_eq!(store.delete_expired_conversations().await.unwrap(), 0);
        assert_eq!(stored_record(&store, "two", "chat").await, None);
        let erase = async |owner| {
            let subject = store.conversation_subject(owner, "chat");
            store.erase(subject).await.unwrap().0.conversations
        };
        assert_eq!(erase("two").await, 0);
        assert_eq!(stored_record(&store, "one", "chat").await.unwrap(), "mine");
        assert_eq!(erase("one").await, 1);
        assert_eq!(stored_record(&store, "one", "chat").await, None);
    })
    .await;
}

#[tokio::test]
async fn an_expired_conversation_is_gone_before_the_sweep_removes_it() {
    for_each_database(async |url| {
        let store = open(&url).await;
        for id in ["swept", "revived"] {
            append(&store, ("", id), Duration::ZERO, "old").await;
            assert_eq!(stored_record(&store, "", id).await, None);
        }
        append(&store, ("", "revived"), DAY, "new").await;
        assert_eq!(store.delete_expired_conversations().await.unwrap(), 1);
        assert_eq!(stored_record(&store, "", "revived").await.unwrap(), "new");
    })
    .await;
}

#[tokio::test]
async fn deleting_many_large_conversations_fits_in_the_space_kept_for_the_log() {
    for_each_database(async |url| {
        let store = open(&url).await;
        for n in 0..24 {
            let text = "x".repeat(700_000);
            append(&store, ("", &n.to_string()), Duration::ZERO, &text).await;
        }
        store.empty_log().await;
        assert_eq!(store.delete_expired_conversations().await.unwrap(), 24);
        if let StoreUrl::Sqlite(path) = url {
            let log = std::fs::metadata(path.with_extension("db-wal")).unwrap();
            assert!(log.len() < 8 << 20, "{}", log.len());
        }
    })
    .await;
}

#[tokio::test]
async fn a_record_larger_than_the_reader_allows_is_only_measured() {
    for_each_database(async |url| {
        let store = open(&url).await;
        append(&store, ("", "c"), DAY, "éé").await;
        for (max_bytes, expected) in [(3, ""), (4, "éé")] {
            let row = store
                .conversation("", "c", max_bytes)
                .await
                .unwrap()
                .unwrap();
            assert_eq!((row.bytes, &*row.record), (4, expected));
        }
    })
    .await;
}

/// Enforces one owner's limit and the total limit, and returns how many conversations each deleted.
async fn evict(store: &Store, (owner, limit): (&str, u64), total: u64) -> Vec<u64> {
    let mut deleted = Vec::new();
    for (owner, limit) in [(Some(owner), limit), (None, total)] {
        deleted.push(store.evict_conversations(owner, limit, 0).await.unwrap());
    }
    deleted
}

#[tokio::test]
async fn a_conversation_that_exceeds_a_limit_by_itself_is_evicted_alone() {
    for_each_database(async |url| {
        let store = open(&url).await;
        append(&store, ("quiet", "small"), DAY, "x").await;
        append(&store, ("busy", "small"), DAY, "x").await;
        let large = "x".repeat(2000);
        let size = super::conversations::ROW_OVERHEAD_BYTES + 2000;
        for (own, total, deleted) in [(size - 1, 9000, [1, 0]), (9000, size - 1, [0, 1])] {
            append(&store, ("busy", "large"), DAY, &large).await;
            assert_eq!(evict(&store, ("busy", own), total).await, deleted);
            assert_eq!(stored_record(&store, "busy", "large").await, None);
        }
    })
    .await;
}

#[tokio::test]
async fn the_oldest_conversations_are_evicted_first_whatever_their_ttl() {
    for_each_database(async |url| {
        const ROW: u64 = super::conversations::ROW_OVERHEAD_BYTES + 1;
        let store = open(&url).await;
        let oldest_first = [
            ("a", DAY * 6),
            ("b", DAY * 7),
            ("c", DAY * 8),
            ("d", DAY / 2),
            ("e", DAY),
        ];
        for (id, ttl) in oldest_first {
            append(&store, ("key", id), ttl, "x").await;
        }
        for (own, total, expected) in [(5, 5, "abcde"), (4, 5, "bcde"), (5, 3, "cde"), (1, 5, "e")]
        {
            evict(&store, ("key", own * ROW), total * ROW).await;
            let mut kept = String::new();
            for (id, _) in oldest_first {
                if stored_record(&store, "key", id).await.is_some() {
                    kept += id;
                }
            }
            assert_eq!(kept, expected);
        }
    })
    .await;
}

#[tokio::test]
async fn eviction_keeps_the_newest_conversations_within_each_limit() {
    for_each_database(async |url| {
        const ROW: u64 = super::conversations::ROW_OVERHEAD_BYTES + 1;
        let store = open(&url).await;
        // Conversation `n` was saved at `n`. The first five belong to `quiet`.
        let fill = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 255) \
            INSERT INTO router_conversations (owner, id, expires_at, saved_at, record, bytes) \
            SELECT CASE WHEN n <= 5 THEN 'quiet' ELSE 'busy' END, CAST(n AS TEXT), 0, n, 'x', 1 FROM numbers";
        execute(&store, fill).await;
        let usage = |busy: u64, quiet: u64| HashMap::from([("busy".to_owned(), busy * ROW), ("quiet".to_owned(), quiet * ROW)]);
        assert_eq!(store.conversation_usage().await.unwrap(), usage(250, 5));

        assert_eq!(evict(&store, ("busy", 10 * ROW), 13 * ROW).await, [240, 2]);
        assert_eq!(store.conversation_usage().await.unwrap(), usage(10, 3));
    })
    .await;
}

#[tokio::test]
async fn concurrent_first_opens_all_succeed() {
    for_each_database(async |url| {
        for store in join_all((0..8).map(|_| open(&url))).await {
            assert_eq!(store.version().await.unwrap(), 0);
        }
    })
    .await;
}

#[tokio::test]
async fn vectors_are_kept_and_pruned_by_encoder() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let hash = |n: usize| std::array::from_fn(|index| n.to_le_bytes()[index % 2]);
        let hashes: Vec<[u8; 32]> = (0..BATCH_ROWS + 2).map(hash).collect();
        let vectors: Vec<_> = hashes.iter().map(|hash| (*hash, &hash[..3])).collect();
        for encoder in ["small", "small", "large"] {
            store.save_vectors(encoder, &vectors).await.unwrap();
        }
        store.retain_vectors("small", &hashes[1..2]).await.unwrap();
        let kept = store.vectors("small", &hashes).await.unwrap();
        assert_eq!(kept, [(hashes[1].to_vec(), vec![1, 0, 1])]);
        assert_eq!(
            store.vectors("large", &hashes).await.unwrap().len(),
            hashes.len()
        );
    })
    .await;
}

#[tokio::test]
async fn a_store_from_a_newer_release_is_refused_untouched() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let newer = "INSERT INTO router_formats (version, description, success, checksum, execution_time) \
            SELECT 99, 'format 99', success, checksum, 0 FROM router_formats WHERE version = 1";
        execute(&store, newer).await;
        store.close().await;
        let file = || match &url {
            StoreUrl::Sqlite(path) => std::fs::read(path).unwrap(),
            _ => Vec::new(),
        };
        let before = file();
        assert!(matches!(Store::open(&url).await, Err(StoreError::Newer(99))));
        assert!(file() == before);
    })
    .await;
}

#[tokio::test]
async fn in_memory_stores_are_isolated() {
    let one = open(&StoreUrl::Memory).await;
    let other = open(&StoreUrl::Memory).await;
    assert!(
        one.commit(0, &[row("a", 1, 1, "r")], &[].into())
            .await
            .unwrap()
    );
    assert_eq!(one.agents(0).await.unwrap().len(), 1);
    assert_eq!(other.agents(0).await.unwrap(), []);
}

#[test]
fn a_url_is_shown_without_its_password() {
    let shown = |url: &str| StoreUrl::try_from(url.to_owned()).map(|url| url.to_string());
    assert_eq!(
        shown("postgres://me:hunter2@db:6543/x").unwrap(),
        "postgres://db:6543"
    );
    assert_eq!(shown("sqlite:///data/x.db").unwrap(), "sqlite:///data/x.db");
    assert!(shown("mysql://me:hunter2@db/x").is_err());
}
