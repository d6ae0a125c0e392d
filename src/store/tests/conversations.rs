//! Tests of exchanges, of chats' state and answers, and of the move from whole records to rows.

use super::*;
use crate::store::open::{POSTGRES_MIGRATIONS, SQLITE_MIGRATIONS, migrator};

fn exchange(position: i64, turns: i64, record: &str) -> ExchangeRow {
    ExchangeRow {
        position,
        turns,
        record: record.into(),
    }
}

async fn exchanges(store: &Store) -> String {
    let rows = store.conversation("", "c", usize::MAX).await;
    let rows = rows.unwrap().unwrap();
    let records: String = rows.exchanges.into_iter().map(|it| it.1).collect();
    assert_eq!(rows.bytes, records.len() + rows.record.len());
    records
}

#[tokio::test]
async fn whole_exchanges_are_dropped_beyond_the_limits_but_never_the_newest() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let steps = [
            (2, "aa", "aa"),
            (3, "bbb", "aabbb"),
            (2, "cc", "bbbcc"),
            (1, "ddddddd", "ddddddd"),
            (9, "e", "e"),
        ];
        for (position, (turns, record, expected)) in (1..).zip(steps) {
            let change = ConversationWrite {
                exchanges: vec![exchange(position, turns, record)],
                limits: Some((6, 8)),
                ..write(("", "c"), DAY)
            };
            store.write_conversation(&change, Ok).await.unwrap();
            assert_eq!(exchanges(&store).await, expected);
        }
    })
    .await;
}

#[tokio::test]
async fn a_write_for_a_deleted_conversation_changes_no_later_one() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let mut change = write(("", "c"), DAY);
        change.exchanges.push(exchange(1, 2, "old"));
        let written = store.write_conversation(&change, Ok).await.unwrap();
        change.generation = Some(written.unwrap().0);
        execute(&store, "DELETE FROM router_conversations").await;
        append(&store, ("", "c"), DAY, "new").await;
        let written = store.write_conversation(&change, Ok).await.unwrap();
        assert!(written.is_none());
        assert_eq!(exchanges(&store).await, "");
    })
    .await;
}

#[tokio::test]
async fn each_state_of_identical_chats_is_claimed_once() {
    for_each_database(async |url| {
        let stores = [open(&url).await, open(&url).await];
        for id in ["1", "2", "3"] {
            let mut change = write(("", id), DAY);
            change.chat = Some("digest".into());
            stores[0].write_conversation(&change, Ok).await.unwrap();
        }
        let claims = join_all((0..6).map(|n| stores[n % 2].claim_conversation("digest", ""))).await;
        let mut ids = Vec::from_iter(claims.into_iter().filter_map(|it| Some(it.unwrap()?.id)));
        ids.sort();
        assert_eq!(ids, ["1", "2", "3"]);
    })
    .await;
}

#[tokio::test]
async fn answers_are_read_in_order_and_pruned_by_age_and_by_the_count_of_their_kind() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let row = |digest: &str| AnswerRow {
            digest: digest.into(),
            origin: Origin::default(),
            has_state: digest == "a",
            record: "{}".into(),
        };
        let first = store.append_answers(&["a", "b"].map(row)).await.unwrap();
        let second = store.append_answers(&["c", "d"].map(row)).await.unwrap();
        assert_eq!(first.end, second.start);
        let digests = async |id| {
            let (rows, _) = store.answers_after(id).await.unwrap();
            String::from_iter(rows.iter().map(|it| it.digest.as_str()))
        };
        assert_eq!(digests(first.end).await, "cd");
        for (since_ms, kept, left) in [(0, 3, "abcd"), (0, 1, "ad"), (now_millis() + 1, 1, "")] {
            store.prune_answers(since_ms, kept).await.unwrap();
            assert_eq!(digests(0).await, left);
        }
    })
    .await;
}

#[tokio::test]
async fn the_turns_of_an_earlier_format_become_exchanges_whatever_their_text() {
    const OLD: &str = r#"INSERT INTO router_conversations VALUES ('', '', 0, '   '),
        ('', 'none', 99999999999999, '{"turns":[],"threads":{}}'),
        ('', 'c', 99999999999999, '{"turns":[{"role":"assistant","content":"hi"},{"role":"user","content":"a\u0000 \\u0000 \"é😀\n"},{"role":"assistant","content":"b","agent":"x"},{"role":"assistant","content":""},{"role":"user","content":"c"}],"threads":{"x":{"state":{"n":1.50,"s":"\u0000"}}}}')"#;
    for_each_database(async |url| {
        match &url {
            StoreUrl::Sqlite(path) => {
                let Database::Sqlite(pools, _) = sqlite::open_file(path).await.unwrap() else {
                    unreachable!()
                };
                let earlier = migrator(&SQLITE_MIGRATIONS[..4]);
                earlier.run(&pools.writers).await.unwrap();
                sqlx::raw_sql(OLD).execute(&pools.writers).await.unwrap();
                pools.close().await;
            }
            StoreUrl::Postgres { options, .. } => {
                let mut connection = options.connect().await.unwrap();
                let earlier = migrator(&POSTGRES_MIGRATIONS[..4]);
                earlier.run(&mut connection).await.unwrap();
                sqlx::raw_sql(OLD).execute(&mut connection).await.unwrap();
            }
            StoreUrl::Memory => unreachable!(),
        }
        let store = open(&url).await;
        let expected = [
            r#"{"turns":[{"role":"assistant","content":"hi"}]}"#,
            r#"{"turns":[{"role":"user","content":"a\u0000 \\u0000 \"é😀\n"},{"role":"assistant","content":"b","agent":"x"},{"role":"assistant","content":""}]}"#,
            r#"{"turns":[{"role":"user","content":"c"}]}"#,
        ];
        assert_eq!(exchanges(&store).await, expected.concat());
        let state = r#"{"threads":{"x":{"state":{"n":1.50,"s":"\u0000"}}}}"#;
        assert_eq!(stored_record(&store, "", "c").await.unwrap(), state);
        let state = stored_record(&store, "", "none").await;
        assert_eq!(state.unwrap(), r#"{"threads":{}}"#);
    })
    .await;
}
