//! Joins the parts of a small message before it is written to a socket. On Linux, that copy costs less
//! than the kernel's longer path for a vectored write.

use std::io::IoSlice;

const MAX_JOINED_BYTES: usize = 1536;

/// Passes the slices to `write` in one piece. Returns `None` if they are too large to be joined.
pub(super) fn write_joined<T>(slices: &[IoSlice], write: impl FnOnce(&[u8]) -> T) -> Option<T> {
    if let [slice] = slices {
        return Some(write(slice));
    }
    let mut joined = [0; MAX_JOINED_BYTES];
    let mut length = 0;
    for slice in slices {
        let space = joined.get_mut(length..length + slice.len())?;
        space.copy_from_slice(slice);
        length += slice.len();
    }
    Some(write(&joined[..length]))
}
