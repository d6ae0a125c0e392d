//! Keyed digests, by which records name a user without holding the user's id. Each store has its own
//! random key, which its replicas share.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::{Access, ROW_TIMEOUT, Store, StoreError};
use crate::agent::Content;
use crate::json;

const DIGEST_BYTES: usize = 16;
/// Sorting an object's fields takes many times its size in memory.
const MAX_SORTED_BYTES: usize = 4096;

pub(super) fn digest_key(secret: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())
}

impl Store {
    pub(super) async fn load_digest_key(&mut self) -> Result<(), StoreError> {
        let secret: String = transaction!(self, Access::Read, ROW_TIMEOUT, |connection| {
            let select = sqlx::query_scalar("SELECT secret FROM router_digest_key");
            select.fetch_one(connection).await?
        })?;
        self.digest_key = digest_key(&secret);
        Ok(())
    }

    /// Returns the digest of the `user` field of a request's context, or an empty string if it names
    /// nobody. `42` and `"42"` are the same user, and the order of an object's fields does not matter.
    pub(crate) fn user_digest(&self, context: Option<&Content>) -> String {
        let user = context.and_then(|it| json::lookup(it.as_json()?, ["user"]));
        let Some(user) = user.filter(|it| !matches!(it.get(), "null" | "\"\"")) else {
            return String::new();
        };
        let user = Content::from_json(user);
        if user.is_object() && user.as_str().len() <= MAX_SORTED_BYTES {
            let mut object = user.to_value();
            object.sort_all_objects();
            return self.digest(json::raw(&object).get().as_bytes());
        }
        self.digest(user.as_str().as_bytes())
    }

    fn digest(&self, bytes: &[u8]) -> String {
        let tag = hmac::sign(&self.digest_key, bytes);
        BASE64_URL_SAFE_NO_PAD.encode(&tag.as_ref()[..DIGEST_BYTES])
    }
}

#[cfg(test)]
mod tests {
    use super::super::StoreUrl;
    use super::*;

    fn digest(store: &Store, context: &str) -> String {
        store.user_digest(Some(&Content::from_body(context)))
    }

    #[tokio::test]
    async fn a_user_has_one_digest_however_the_json_is_written() {
        let store = Store::open(&StoreUrl::Memory).await.unwrap();
        let of = |user: &str| digest(&store, &format!(r#"{{"plan": "gold", "user": {user}}}"#));
        assert_eq!(of(r#""zo\u00eb""#), digest(&store, r#"{"user":"zoë"}"#));
        assert_eq!(of("42"), of(r#""42""#));
        assert_eq!(of(r#"{"a": 1, "b": "x"}"#), of(r#"{"b":"x","a":1}"#));
        assert_ne!(of(r#""ann""#), of(r#""Ann""#));
        assert_ne!(of(r#"{"a": 1}"#), of(r#"{"a": 2}"#));
        for nobody in [of("null"), of(r#""""#), digest(&store, "{}")] {
            assert_eq!(nobody, "");
        }
    }

    #[tokio::test]
    async fn each_store_has_its_own_key_and_keeps_it() {
        let directory = tempfile::tempdir().unwrap();
        let mut digests = Vec::new();
        for name in ["a.db", "a.db", "b.db"] {
            let url = StoreUrl::Sqlite(directory.path().join(name));
            let store = Store::open(&url).await.unwrap();
            digests.push(digest(&store, r#"{"user": "ann"}"#));
            store.close().await;
        }
        assert_eq!(digests[0], digests[1]);
        assert_ne!(digests[0], digests[2]);
    }
}
