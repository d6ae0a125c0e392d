//! Takes the files out of a request's body while it arrives. A chat client sends every earlier answer
//! back with the images in it, which would soon exceed any limit on the size of the whole body.

use std::mem::take;

use serde_json::value::RawValue;

/// Returns a message without its files, or `None` if it must stay as it is.
pub(crate) type RemoveFiles = fn(&RawValue) -> Option<Box<RawValue>>;

/// The messages are the items of a list in the body's object.
const MESSAGE_DEPTH: usize = 3;

/// Follows just enough of the JSON to find where each message ends.
#[derive(Default)]
pub(super) struct FileFilter {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    message_start: usize,
    /// Whether the message that is arriving has a Markdown link to a data URL.
    pub is_reading_files: bool,
}

impl FileFilter {
    pub(super) fn append(&mut self, body: &mut Vec<u8>, data: &[u8], remove: RemoveFiles) {
        for &byte in data {
            body.push(byte);
            match byte {
                _ if take(&mut self.is_escaped) => {}
                b'\\' => self.is_escaped = true,
                b'"' => self.is_in_string = !self.is_in_string,
                b':' if body.ends_with(b"](data:") => {
                    self.is_reading_files = self.depth >= MESSAGE_DEPTH
                }
                _ if self.is_in_string => {}
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == MESSAGE_DEPTH {
                        self.message_start = body.len() - 1;
                    }
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth < MESSAGE_DEPTH
                        && take(&mut self.is_reading_files)
                        && let Ok(message) = serde_json::from_slice(&body[self.message_start..])
                        && let Some(shorter) = remove(message)
                    {
                        body.splice(self.message_start.., shorter.get().bytes());
                    }
                }
                _ => {}
            }
        }
    }
}
