//! The error type of all commands: a message for the user, and the process's exit code.

pub(super) struct Failure {
    pub message: String,
    pub code: u8,
}

impl Failure {
    /// The command was valid, but failed while running.
    pub(super) const FAILED: u8 = 1;
    /// The arguments or the configuration are not valid; clap uses the same code.
    pub(super) const USAGE: u8 = 2;
    /// No agent was selected for the request.
    pub(super) const NO_MATCH: u8 = 3;
    /// Some agents answered, or were imported, and some were not.
    pub(super) const PARTIAL: u8 = 4;
    /// Nothing answers at the server's URL, or what answers is not a router that has started.
    pub(super) const UNREACHABLE: u8 = 5;
    /// The key is missing, unknown, or not allowed to do this.
    pub(super) const REFUSED: u8 = 6;

    pub(super) fn new(code: u8, error: impl ToString) -> Self {
        Self {
            message: error.to_string(),
            code,
        }
    }

    pub(super) fn failed(error: impl ToString) -> Self {
        Self::new(Self::FAILED, error)
    }

    pub(super) fn usage(error: impl ToString) -> Self {
        Self::new(Self::USAGE, error)
    }
}
