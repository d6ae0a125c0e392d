//! The digests by which the router recognises a chat that a client sends back, and the encryption of
//! the state that it keeps for such a chat.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::state::State;
use crate::agent::Protocol;
use crate::json;
use crate::registry::Snapshot;

/// No UTF-8 text holds these bytes.
const NEXT_MESSAGE: u8 = 0xff;
const FOR_ENCRYPTION: u8 = 0xfe;

/// A digest of who is asking, and of the chat up to some answer.
#[derive(Clone, Default)]
pub(super) struct ChatDigest(Sha256);

pub(super) fn text_digest(text: &str) -> String {
    ChatDigest::default().then(text).id()
}

impl ChatDigest {
    pub(super) fn new(asker: &RawValue) -> Self {
        Self(Sha256::new_with_prefix(asker.get()))
    }

    /// Adds a message, without the white space that clients trim and rewrap.
    pub(super) fn then(mut self, text: &str) -> Self {
        self.0.update([NEXT_MESSAGE]);
        text.split_whitespace().for_each(|word| self.0.update(word));
        self
    }

    pub(super) fn id(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(&self.0.clone().finalize()[..18])
    }

    /// Only someone who has the chat's text can make this key.
    fn key(&self) -> Option<RandomizedNonceKey> {
        let key = self.0.clone().chain_update([FOR_ENCRYPTION]).finalize();
        RandomizedNonceKey::new(&AES_256_GCM, &key).ok()
    }

    /// An agent's state may quote the user, as an unfinished MCP form does. That of an ADK agent is
    /// only an id, and stays readable, so that an erasure can delete the session.
    pub(super) fn encrypt(&self, mut state: State, agents: &Snapshot) -> State {
        let mut bytes = json::raw(&state).to_string().into_bytes();
        let seal = |key: RandomizedNonceKey| key.seal_in_place_append_tag(Aad::empty(), &mut bytes);
        let nonce = self.key().map(seal).and_then(Result::ok);
        state.encrypted =
            nonce.map(|it| BASE64_URL_SAFE_NO_PAD.encode([it.as_ref(), &bytes[..]].concat()));
        state.agents.retain(|key, _| {
            let agent = agents.get(key);
            agent.is_some_and(|it| it.spec.protocol == Protocol::Adk)
        });
        state
    }

    pub(super) fn decrypt(&self, state: &State) -> Option<State> {
        let (encrypted, key) = (state.encrypted.as_ref()?, self.key()?);
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(encrypted).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = key.open_in_place(Nonce::from(&*nonce), Aad::empty(), sealed);
        serde_json::from_slice(opened.ok()?).ok()
    }
}
