//! The only way to serialise an agent outside this module. [`AgentSpec`] does not implement
//! `Serialize`, so code that forgets to redact an agent does not compile.

use serde::{Serialize, Serializer};

use super::AgentSpec;
use crate::json;

/// Fields that are shown as they are. Clients need the first three to match exactly, and `headers`
/// hides its own values. Every other field is redacted, including any that is added later.
const SHOWN_FIELDS: [&str; 4] = ["name", "protocol", "method", "headers"];

/// An agent that serialises without its header values, its client secret, and the values of the
/// config file's `${VAR}` references.
pub(crate) struct RedactedAgent<'a>(&'a AgentSpec);

impl AgentSpec {
    pub(crate) fn redacted(&self) -> RedactedAgent<'_> {
        RedactedAgent(self)
    }
}

impl Serialize for RedactedAgent<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(spec) = self;
        if spec.secrets.is_empty() {
            return AgentSpec::serialize(spec, serializer);
        }
        let mut fields = spec.to_unredacted_fields();
        for (name, value) in &mut fields {
            if !SHOWN_FIELDS.contains(&name.as_str()) {
                *value = json::map_strings(value, |text| spec.secrets.clean(text));
            }
        }
        fields.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::limits::Limits;
    use crate::outbound::Redactor;

    /// The call is ambiguous, and so fails to compile, if `AgentSpec` implements either trait.
    const _: fn() = || {
        trait Unprintable<Marker> {
            fn check() {}
        }
        impl<T> Unprintable<()> for T {}
        impl<T: Serialize> Unprintable<u8> for T {}
        impl<T: std::fmt::Debug> Unprintable<u16> for T {}
        <AgentSpec as Unprintable<_>>::check();
    };

    #[test]
    fn a_secret_is_removed_from_every_field_but_the_name() {
        let fields = json!({
            "name": "hunter2", "url": "http://a/hunter2", "description": "hunter2",
            "examples": ["say hunter2"], "tags": ["hunter2"], "headers": {"x-key": "other"},
            "protocol": "mcp", "tool": "hunter2", "body": {"a": ["hunter2"]}, "output_pointer": "/hunter2",
        });
        let spec = AgentSpec {
            secrets: Redactor::default().with(["hunter2"]),
            ..AgentSpec::from_json(&json::raw(&fields), &Limits::default()).unwrap()
        };
        let shown = json::raw(&spec.redacted()).to_string();
        assert!(
            shown.starts_with(r#"{"name":"hunter2","url":"http://a/<redacted>""#),
            "{shown}"
        );
        assert_eq!(shown.matches("hunter2").count(), 1, "{shown}");
        assert_eq!(shown.matches("<redacted>").count(), 8, "{shown}");
    }
}
