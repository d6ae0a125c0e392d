//! Reads one `[[models]]` entry of the config file.

use serde::Deserialize;

use super::local::LocalSettings;
use super::remote::{Format, RemoteSettings};
use crate::agent::Threshold;
use crate::json::Fields;

#[derive(Clone, Debug)]
pub(crate) struct ModelSettings {
    pub kind: ModelKind,
    /// The confidence that the model must reach for its answer to be accepted.
    pub accept_above: Option<Threshold>,
    /// The number of candidates that the local encoder preselects for this model.
    pub shortlist: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum ModelKind {
    Local(LocalSettings),
    Remote(Box<RemoteSettings>),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Systemone,
    OpenaiDecisions,
    Chat,
    Local,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            kind: ModelKind::Local(LocalSettings::default()),
            accept_above: None,
            shortlist: None,
        }
    }
}

impl ModelSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        let format = match fields.require("kind") {
            Some(Kind::Local) => None,
            Some(Kind::OpenaiDecisions) => Some(Format::OpenaiDecisions),
            Some(Kind::Chat) => Some(Format::Chat),
            // Without a valid kind, the other keys are still worth checking.
            Some(Kind::Systemone) | None => Some(Format::SystemOne),
        };
        let accept_above = fields.get("accept_above");
        let Some(format) = format else {
            let kind = ModelKind::Local(LocalSettings::read(fields));
            return Self {
                kind,
                accept_above,
                shortlist: None,
            };
        };
        Self {
            kind: ModelKind::Remote(Box::new(RemoteSettings::read(format, fields))),
            accept_above,
            shortlist: fields.within("shortlist", 2..=usize::MAX),
        }
    }
}
