//! The plain types that every layer shares: an agent's definition, and the content that is sent to
//! agents and returned by them.

mod address;
mod content;
mod digest;
mod headers;
mod name;
mod redacted;
mod scope;
mod secrets;
mod spec;
mod stored;
mod team;
pub(crate) mod template;
mod threshold;
mod turn;

pub(crate) use address::UrlClaim;
pub use content::Content;
pub(crate) use digest::{NAME_DIGEST_LENGTH, TextKey, name_digest, stable_hash};
pub(crate) use headers::Headers;
pub(crate) use name::{check_name, name_from_title, name_key};
pub(crate) use redacted::RedactedAgent;
pub(crate) use scope::Scope;
pub(crate) use spec::{AgentSpec, NO_EXAMPLES_WARNING, Protocol, READ_ONLY, check_examples};
pub(crate) use stored::{StoredAgent, UnknownFields};
pub(crate) use team::Team;
pub(crate) use threshold::Threshold;
pub use turn::{Role, Turn};
