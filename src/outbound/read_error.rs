//! The error of a reply whose body could not be read.

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the router has no memory left for the reply (limits.max_buffered_bytes)")]
    Overloaded,
    #[error("the reply broke off: {0}")]
    Broken(String),
    #[error("the reply cannot be decompressed: {0}")]
    Undecodable(String),
}
