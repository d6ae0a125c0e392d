//! The error codes of A2A and of JSON-RPC.

pub(crate) const TASK_NOT_FOUND: i64 = -32001;
pub(crate) const TASK_NOT_CANCELABLE: i64 = -32002;
pub(crate) const PUSH_NOT_SUPPORTED: i64 = -32003;
pub(crate) const UNSUPPORTED_OPERATION: i64 = -32004;
pub(crate) const VERSION_NOT_SUPPORTED: i64 = -32009;
pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;
