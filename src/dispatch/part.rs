//! One piece of a message that is more than text, as A2A and MCP clients exchange them.

use serde::{Deserialize, Serialize};

use super::ReplyFile;
use crate::agent::Content;

/// An `http` agent gets this form, and tasks are stored in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Text(Content),
    Data(Content),
    File(ReplyFile),
}

impl Part {
    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text.as_str()),
            _ => None,
        }
    }

    pub(crate) fn as_data(&self) -> Option<&Content> {
        match self {
            Self::Data(data) => Some(data),
            _ => None,
        }
    }

    pub(crate) fn as_file(&self) -> Option<&ReplyFile> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }
}
