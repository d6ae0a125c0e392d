//! Says which user and which conversation a record came from, so that it can be erased. Both are named
//! by keyed digests. Each store has its own random key, which its replicas share.

use std::time::SystemTime;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::{Result, Store};
use crate::agent::Content;
use crate::json;

const DIGEST_BYTES: usize = 16;
/// Sorting an object's fields takes many times its size in memory.
const MAX_SORTED_BYTES: usize = 4096;

/// What to erase. For a user, `owner` and `id` are empty.
#[derive(Clone, Default)]
pub(crate) struct Subject {
    pub digest: String,
    pub owner: String,
    pub id: String,
}

/// The request that a record came from. A digest is empty if the request had no such thing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub user: String,
    pub(super) conversation: String,
    /// Unix time in microseconds. An erasure spares the requests that begin after it.
    pub began_us: i64,
}

impl Origin {
    /// The digests of the subjects whose erasure takes the record with it.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = &String> {
        [&self.user, &self.conversation]
            .into_iter()
            .filter(|it| !it.is_empty())
    }
}

pub(super) fn now_micros() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |since| since.as_micros() as i64)
}

pub(super) fn digest_key(secret: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())
}

impl Store {
    pub(super) async fn load_digest_key(&mut self) -> Result<()> {
        let select = self.column("SELECT digest_key FROM router_erasure_state", &[]);
        let secret: String = select.await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        self.digest_key = digest_key(&secret);
        Ok(())
    }

    /// Returns the origin of a request that begins now.
    pub(crate) fn origin(
        &self,
        owner: &str,
        id: Option<&str>,
        context: Option<&Content>,
    ) -> Origin {
        let conversation = id.map(|id| self.conversation_subject(owner, id).digest);
        Origin {
            user: self.user_digest(context),
            conversation: conversation.unwrap_or_default(),
            began_us: now_micros(),
        }
    }

    /// Returns the digest of the `user` field of a request's context, or an empty string if it names
    /// nobody.
    pub(crate) fn user_digest(&self, context: Option<&Content>) -> String {
        let user = context.and_then(|it| json::lookup(it.as_json()?, ["user"]));
        let user = user.filter(|it| it.get() != "null").map(Content::from_json);
        let subject = user.and_then(|it| self.user_subject(&it));
        subject.unwrap_or_default().digest
    }

    /// `42` and `"42"` are the same user, and the order of an object's fields does not matter.
    pub(crate) fn user_subject(&self, user: &Content) -> Option<Subject> {
        let mut user = user.clone();
        if user.is_object() && user.as_str().len() <= MAX_SORTED_BYTES {
            let mut object = user.to_value();
            object.sort_all_objects();
            user = object.into();
        }
        (!user.as_str().is_empty()).then(|| Subject {
            digest: self.digest(user.as_str().as_bytes()),
            ..Subject::default()
        })
    }

    pub(crate) fn conversation_subject(&self, owner: &str, id: &str) -> Subject {
        Subject {
            // No text holds the byte between them, so no user has the same digest.
            digest: self.digest(&[owner.as_bytes(), id.as_bytes()].join(&0xff)),
            owner: owner.to_owned(),
            id: id.to_owned(),
        }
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
