//! An agent as the store keeps it. During a rolling upgrade, replicas of two releases share one
//! store, so a record may hold fields and values that this release does not know.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;

use super::AgentSpec;
use crate::json::{self, Fields, Invalid};
use crate::limits::Limits;

/// Fields that a newer release wrote. They may be secrets, so only [`StoredAgent`] can serialise
/// them.
#[derive(Clone, Default)]
pub(crate) struct UnknownFields(IndexMap<String, Box<RawValue>>);

impl UnknownFields {
    /// Returns the names, separated by commas, or `None` if there are no fields.
    pub(crate) fn names(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.keys().join(", "))
    }
}

pub(crate) struct StoredAgent {
    pub spec: AgentSpec,
    pub unknown_fields: UnknownFields,
    /// Known fields with a value that this release does not accept, such as a new protocol. `spec`
    /// has their defaults instead, so it must not be called or written back.
    pub unsupported: Option<Invalid>,
}

impl StoredAgent {
    /// Reads a record of the store. This fails only if the record is not a JSON object.
    pub(crate) fn parse(record: &str) -> Result<Self, Invalid> {
        let json = serde_json::from_str(record).map_err(|error| Invalid::field("", error))?;
        let mut fields = Fields::new(json)?;
        let spec = AgentSpec {
            discovered: fields.get("discovered"),
            ..AgentSpec::read(&mut fields, &Limits::for_stored_agents())
        };
        let unknown = fields.unread.iter();
        let unknown = unknown.map(|(name, &value)| (name.clone(), value.to_owned()));
        Ok(Self {
            spec,
            unknown_fields: UnknownFields(unknown.collect()),
            unsupported: std::mem::take(fields.errors()).or(()).err(),
        })
    }

    /// Returns the record to store, which holds the agent's secrets in clear text.
    pub(crate) fn to_record(&self) -> String {
        let mut record = self.spec.to_exposed_fields();
        if let Some(discovered) = &self.spec.discovered {
            record.insert("discovered".into(), json::raw(discovered));
        }
        record.extend(self.unknown_fields.0.clone());
        json::raw(&record).to_string()
    }
}
