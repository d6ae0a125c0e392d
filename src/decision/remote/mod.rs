//! Decision models that are reached over HTTP.

use super::{Answer, DecisionModel, ModelError, Query};
use crate::json::Fields;
use crate::outbound::Redactor;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    SystemOne,
    OpenaiDecisions,
    Chat,
}

#[derive(Clone, Debug)]
pub(crate) struct RemoteSettings {}

impl RemoteSettings {
    /// Reads every key of a `[[models]]` entry but `kind`, `accept_above` and `shortlist`.
    pub(crate) fn read(_format: Format, _fields: &mut Fields) -> Self {
        Self {}
    }
}

pub(crate) struct RemoteModel {}

impl RemoteModel {
    /// `secrets` are those of the config file; the model adds its own key and headers.
    pub(crate) fn new(
        _settings: RemoteSettings,
        _http: reqwest::Client,
        _secrets: &Redactor,
    ) -> Self {
        Self {}
    }
}

#[async_trait::async_trait]
impl DecisionModel for RemoteModel {
    fn name(&self) -> &str {
        "remote"
    }

    async fn decide(&self, _query: &Query) -> Result<Answer, ModelError> {
        Err(ModelError::new("no wire format is built in"))
    }
}
