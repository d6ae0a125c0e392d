//! `ListTasks`.

use jiff::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::params::{read, read_id};
use super::writer::Writer;
use crate::json::Invalid;
use crate::service::{Arrival, Service, ServiceError, Task};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 100;

pub(super) async fn page(
    service: &Service,
    arrival: &Arrival,
    params: &RawValue,
    writer: &Writer,
) -> Result<Value, ServiceError> {
    let (context_id, size, token, state, since, has_artifacts) = read(params, |it| {
        (
            read_id(it, "contextId"),
            it.within("pageSize", 1..=MAX_PAGE_SIZE)
                .unwrap_or(DEFAULT_PAGE_SIZE),
            read_id(it, "pageToken"),
            read_id(it, "status").filter(|state| state != "TASK_STATE_UNSPECIFIED"),
            it.get("statusTimestampAfter")
                .map_or(0, Timestamp::as_millisecond),
            it.get("includeArtifacts") == Some(true),
        )
    })?;
    let rule = "is required, because the users of one key must not see each other's tasks";
    let context_id = context_id.ok_or_else(|| Invalid::field("contextId", rule))?;
    let mut tasks = service.runs().tasks_in(arrival, &context_id).await?;
    tasks.retain(|it| {
        it.time_ms >= since
            && state
                .as_ref()
                .is_none_or(|state| *state == writer.state(it))
    });
    let total = tasks.len();
    // Tokens sort as their tasks do.
    let token_of = |task: &Task| format!("{}-{}", task.time_ms, task.id);
    tasks.sort_by_cached_key(|task| std::cmp::Reverse(token_of(task)));
    tasks.retain(|task| token.as_ref().is_none_or(|token| token_of(task) < *token));
    let next = (tasks.len() > size).then(|| token_of(&tasks[size - 1]));
    let mut listed = Vec::new();
    for mut task in tasks.into_iter().take(size) {
        if has_artifacts {
            task = service.runs().task(arrival, &task.id).await?;
        }
        listed.push(writer.task(&task));
    }
    let mut page =
        json!({"nextPageToken": next.unwrap_or_default(), "pageSize": size, "totalSize": total});
    page["tasks"] = listed.into();
    Ok(page)
}
