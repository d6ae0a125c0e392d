//! Tests of the claims and results of generated examples.

use std::collections::HashSet;

use super::*;

fn claim(id: &str, retry_ms: i64) -> ExamplesRow {
    ExamplesRow {
        id: id.into(),
        name_key: "agent".into(),
        called_ms: retry_ms,
        retry_ms,
        ..ExamplesRow::default()
    }
}

#[tokio::test]
async fn one_replica_gets_a_claim_and_written_examples_are_never_replaced() {
    for_each_database(async |url| {
        let stores = [open(&url).await, open(&url).await];
        for (seen_ms, retry_ms) in [(0, 10), (10, 20)] {
            let row = claim("a", retry_ms);
            let claims = (0..8).map(|n| stores[n % 2].save_examples(&row, seen_ms));
            let won = join_all(claims).await.into_iter().map(Result::unwrap);
            assert_eq!(won.filter(|&won| won).count(), 1);
        }
        let written = |text: &str| ExamplesRow {
            examples: Some(vec![text.into()]),
            ..claim("a", 20)
        };
        let store = &stores[0];
        assert!(store.save_examples(&written("first"), 10).await.unwrap());
        assert!(!store.save_examples(&written("second"), 20).await.unwrap());
        assert_eq!(
            store.examples(&["a", "b"]).await.unwrap(),
            [written("first")]
        );
    })
    .await;
}

#[tokio::test]
async fn only_old_rows_that_no_agent_uses_are_pruned() {
    for_each_database(async |url| {
        let store = open(&url).await;
        for row in [claim("old", 1), claim("used", 2), claim("recent", 9)] {
            store.save_examples(&row, 0).await.unwrap();
        }
        store
            .prune_examples(5, &HashSet::from(["used"]))
            .await
            .unwrap();
        let calls = store.other_example_calls(&claim("new", 0)).await.unwrap();
        assert_eq!(calls, [9, 2]);
    })
    .await;
}
