use super::*;

async fn insert(store: &Store, id: &str, key: &str, owner: &str, expires_at: i64) -> bool {
    let run = NewRun {
        id,
        key_digest: key.as_bytes(),
        request_digest: b"request",
        owner,
        expires_at,
        alive_until: 1,
        ..NewRun::default()
    };
    store.insert_run(run).await.unwrap()
}

#[tokio::test]
async fn a_key_has_one_run_until_that_expires_or_is_deleted() {
    for_each_database(async |url| {
        let store = open(&url).await;
        let state = async || {
            let row = store.run_with_key(b"k").await.unwrap()?;
            Some((row.id, row.alive_until, row.reply_bytes))
        };
        assert!(insert(&store, "expired", "k", "", 0).await);
        assert_eq!(state().await, None);
        let ids = ["a", "b", "c", "d"].map(String::from);
        let won = join_all(ids.iter().map(|id| insert(&store, id, "k", "", i64::MAX))).await;
        assert_eq!(won.iter().filter(|won| **won).count(), 1);

        store.keep_runs_alive(&ids, 7).await.unwrap();
        let (id, alive_until, _) = state().await.unwrap();
        assert_eq!(alive_until, Some(7));
        store.attribute_run(&id, "c", "u").await.unwrap();
        store
            .finish_run(&id, Some(b"\0reply"), "", i64::MAX)
            .await
            .unwrap();
        store
            .finish_run("expired", Some(b"late"), "", i64::MAX)
            .await
            .unwrap();
        store.keep_runs_alive(&ids, 8).await.unwrap();
        assert_eq!(state().await, Some((id.clone(), None, Some(6))));
        assert_eq!(store.run_reply(&id).await.unwrap().unwrap(), b"\0reply");

        store.delete_runs(&ids).await.unwrap();
        store.finish_run(&id, None, "", i64::MAX).await.unwrap();
        assert_eq!(state().await, None);
    })
    .await;
}

#[tokio::test]
async fn the_oldest_replies_are_dropped_and_only_expired_runs_are_deleted() {
    for_each_database(async |url| {
        let store = open(&url).await;
        insert(&store, "expired", "expired", "ann", 0).await;
        for (age, id) in (0..).zip(["ann3", "ann2", "ann1", "bob2", "bob1"]) {
            insert(&store, id, id, &id[..3], i64::MAX - age).await;
            store
                .finish_run(id, Some(&[0; 10]), "", i64::MAX - age)
                .await
                .unwrap();
        }
        store.delete_expired_runs().await.unwrap();
        assert_eq!(store.drop_run_replies(Some("ann"), 25).await.unwrap(), 1);
        assert_eq!(store.drop_run_replies(None, 30).await.unwrap(), 1);
        let mut usage = store.run_usage().await.unwrap();
        usage.sort();
        assert_eq!(usage, [("ann".into(), 3, 20), ("bob".into(), 2, 10)]);
        for dropped in ["ann1", "bob1"] {
            assert_eq!(store.run_reply(dropped).await.unwrap(), None);
        }
    })
    .await;
}
