//! Queries for stored embedding vectors, which are keyed by encoder and by the hash of their text.

use sqlx::QueryBuilder;

use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Result, Store};

impl Store {
    /// Returns the hash and vector for each of the given hashes that is stored.
    pub(crate) async fn vectors(
        &self,
        encoder: &str,
        hashes: &[[u8; 32]],
    ) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        const SELECT: &str = "SELECT text_hash, vector FROM router_vectors WHERE text_hash";
        let mut found = Vec::new();
        for batch in hashes.chunks(BATCH_ROWS) {
            let rows: Vec<(Vec<u8>, Vec<u8>)> =
                transaction!(self, Access::Read, BULK_TIMEOUT, |db| {
                    let mut select = query_by_ids!(SELECT, batch.iter().map(|hash| &hash[..]));
                    select.push(" AND encoder = ").push_bind(encoder);
                    let select = select.build_query_as().persistent(false);
                    select.fetch_all(db).await?
                })?;
            found.extend(rows);
        }
        Ok(found)
    }

    pub(crate) async fn save_vectors(
        &self,
        encoder: &str,
        vectors: &[([u8; 32], &[u8])],
    ) -> Result<()> {
        for batch in vectors.chunks(BATCH_ROWS) {
            transaction!(self, Access::Write, BULK_TIMEOUT, |db| {
                let mut insert = QueryBuilder::new("INSERT INTO router_vectors ");
                insert.push_values(batch, |mut values, (hash, vector)| {
                    values.push_bind(encoder).push_bind(&hash[..]);
                    values.push_bind(*vector);
                });
                let insert = insert.push(" ON CONFLICT DO NOTHING").build();
                insert.persistent(false).execute(db).await?;
            })?;
        }
        Ok(())
    }

    /// Deletes all of this encoder's vectors except those with the given hashes.
    pub(crate) async fn retain_vectors(&self, encoder: &str, keep: &[[u8; 32]]) -> Result<()> {
        const SELECT: &str = "SELECT text_hash FROM router_vectors WHERE encoder = $1";
        let keep: std::collections::HashSet<&[u8]> = keep.iter().map(|hash| &hash[..]).collect();
        let mut stale: Vec<Vec<u8>> = self.column(SELECT, &[&encoder]).await?;
        stale.retain(|hash| !keep.contains(hash.as_slice()));
        self.delete_vectors(encoder, &stale).await
    }

    pub(crate) async fn delete_vectors(&self, encoder: &str, hashes: &[Vec<u8>]) -> Result<()> {
        for batch in hashes.chunks(BATCH_ROWS) {
            transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
                let mut delete = query_by_ids!("DELETE FROM router_vectors WHERE text_hash", batch);
                delete.push(" AND encoder = ").push_bind(encoder);
                delete.build().persistent(false).execute(db).await?;
            })?;
        }
        Ok(())
    }
}
