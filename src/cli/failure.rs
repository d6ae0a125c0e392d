//! Why a command failed, as the user is told, and the code that the process exits with.

pub(super) struct Failure {
    pub message: String,
    pub code: u8,
}

impl Failure {
    /// Something went wrong while doing what was asked.
    pub(super) const FAILED: u8 = 1;
    /// The arguments or the configuration are not valid; clap uses the same code.
    pub(super) const USAGE: u8 = 2;
    pub(super) const NO_MATCH: u8 = 3;
    /// Some agents answered, or were imported, and some were not.
    pub(super) const PARTIAL: u8 = 4;
    /// Nothing answers at the server's URL, or something that is no router.
    pub(super) const UNREACHABLE: u8 = 5;
    /// The key is missing, unknown, or not allowed to do this.
    pub(super) const REFUSED: u8 = 6;

    pub(super) fn new(code: u8, why: impl ToString) -> Self {
        Self {
            message: why.to_string(),
            code,
        }
    }

    pub(super) fn failed(why: impl ToString) -> Self {
        Self::new(Self::FAILED, why)
    }

    pub(super) fn usage(why: impl ToString) -> Self {
        Self::new(Self::USAGE, why)
    }
}
