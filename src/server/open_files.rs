//! Divides the process's limit on open files between requests and connections.

use crate::service::peak_in_flight;

/// Files for the store, the logs and so on.
const RESERVED_FILES: usize = 64;
/// A request may need its own connection, one to a model and one to an agent.
const FILES_PER_REQUEST: usize = 3;
/// Enough for a probe, a scrape, an admin and a few refusals at the same time.
const MIN_SPARE_CONNECTIONS: usize = 8;
/// Enough for the idle connections of many load balancers, while bounding their buffers' memory.
const MAX_SPARE_CONNECTIONS: usize = 8192;

/// There are always more connections than requests, so that while every request is in flight the
/// server can still answer a probe or an admin, and refuse a further request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FileBudget {
    pub open_files: usize,
    pub max_in_flight: usize,
    pub max_connections: usize,
}

impl FileBudget {
    /// Raises the soft limit on open files to the hard limit, and divides that.
    pub(crate) fn of_process(max_in_flight: usize, keys: usize) -> Self {
        Self::new(open_file_limit(), max_in_flight, keys)
    }

    fn new(open_files: usize, max_in_flight: usize, keys: usize) -> Self {
        let usable = open_files.saturating_sub(RESERVED_FILES);
        let spare = (usable / 16).max(MIN_SPARE_CONNECTIONS);
        let requests = (usable.saturating_sub(spare) / FILES_PER_REQUEST).max(1);
        let max_in_flight = (1..=max_in_flight.min(requests))
            .rfind(|&max| peak_in_flight(max, keys) <= requests)
            .unwrap_or(1);
        let useful = peak_in_flight(max_in_flight, keys).saturating_add(MAX_SPARE_CONNECTIONS);
        Self {
            open_files,
            max_in_flight,
            max_connections: (requests + spare).min(useful),
        }
    }
}

#[cfg(unix)]
fn open_file_limit() -> usize {
    /// The lowest soft limit in common use, which is that of macOS.
    const ASSUMED: u64 = 256;
    let limit = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(ASSUMED);
    limit.try_into().unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn open_file_limit() -> usize {
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_limit_leaves_more_connections_than_requests() {
        for (open_files, requests, connections) in [
            (0, 1, 9),
            (1024, 300, 360),
            (13_170, 4095, 4914),
            (13_171, 4096, 4915),
            (usize::MAX, 4096, 12_288),
        ] {
            let budget = FileBudget::new(open_files, 4096, 1);
            assert_eq!(
                (budget.max_in_flight, budget.max_connections),
                (requests, connections)
            );
        }
    }

    #[test]
    fn the_reserves_of_other_keys_fit_too() {
        let lowered = |keys| FileBudget::new(1024, 4096, keys).max_in_flight;
        assert_eq!([2, 3, 101].map(lowered), [240, 240, 200]);
    }
}
