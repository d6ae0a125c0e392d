//! Labelled cases: a request, and the agents that should get it.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use serde_json::value::RawValue;

use super::files::Row;
use super::{FileError, Roster, TextFile};
use crate::json;
use crate::routing::{Request, RouteRequest, Router};

/// The members of a case that are those of a `POST /route`.
const REQUEST_MEMBERS: [&str; 3] = ["input", "decision_input", "history"];
/// No name holds any of these, so each can stand between two names in a cell.
const BETWEEN_NAMES: [char; 7] = [',', ';', '|', '\n', '\t', '+', '&'];

type Members = IndexMap<String, Box<RawValue>>;

/// A case whose request is yet to be checked, which takes a router.
pub(super) struct Draft {
    line: usize,
    request: Members,
    expected: Vec<usize>,
}

pub(super) struct Case {
    pub line: usize,
    pub request: Request,
    /// Ascending places in the roster; none if the request is out of scope.
    pub expected: Vec<usize>,
    /// Whether another agent should get it than the one that answered last, if one did.
    pub switches: Option<bool>,
}

/// The file's cases, and the names of the members or columns that mean nothing here.
pub(super) fn read(
    file: &TextFile,
    roster: &Roster,
) -> Result<(Vec<Draft>, IndexSet<String>), FileError> {
    let records: Vec<(usize, Result<Members, String>)> = if file.is_json() {
        let members = |json: &RawValue| {
            let members = serde_json::from_str(json.get());
            members.map_err(|_| "must be an object with input and expected".to_owned())
        };
        let records = file.records("cases", "input")?.into_iter();
        records.map(|r| (r.line, members(r.json))).collect()
    } else {
        let rows = file.rows(&["input", "expected"])?.into_iter();
        rows.map(|Row { line, cells }| (line, cells.and_then(members)))
            .collect()
    };
    let mut ignored = IndexSet::new();
    let drafts = file.gather(records.into_iter().map(|(line, members)| {
        let draft = members.and_then(|mut request| {
            let expected = expected(request.shift_remove("expected").as_deref(), roster)?;
            let others = request.extract_if(.., |name, _| !REQUEST_MEMBERS.contains(&&**name));
            ignored.extend(others.map(|(name, _)| name));
            Ok(Draft {
                line,
                request,
                expected,
            })
        });
        (line, draft)
    }))?;
    match drafts.is_empty() {
        true => Err(file.error("holds no cases")),
        false => Ok((drafts, ignored)),
    }
}

fn members(cells: IndexMap<String, String>) -> Result<Members, String> {
    let member = |(name, cell): (String, String)| {
        let value = match name.as_str() {
            "history" | "decision_input" if cell.is_empty() => json::raw(&Value::Null),
            "history" => RawValue::from_string(cell)
                .map_err(|_| "history must be a JSON list of turns".to_owned())?,
            _ => json::raw(&cell),
        };
        Ok((name, value))
    };
    cells.into_iter().map(member).collect()
}

fn expected(json: Option<&RawValue>, roster: &Roster) -> Result<Vec<usize>, String> {
    let json = json.ok_or("expected is required; give [] where no agent fits")?;
    let cell = serde_json::from_str::<Option<String>>(json.get()).map(Vec::from_iter);
    let cells = cell.or_else(|_| serde_json::from_str(json.get()));
    let cells = cells.map_err(|_| "expected must be a name or a list of names")?;
    // A list that a script wrote into a cell comes with brackets and quotes.
    let wrapping = |c: char| c.is_whitespace() || matches!(c, '[' | ']' | '"' | '\'');
    let names = cells.iter().flat_map(|cell| cell.split(BETWEEN_NAMES));
    let names = names.map(|name| name.trim_matches(wrapping));
    let places = names.filter(|name| !name.is_empty());
    let places: Result<Vec<_>, _> = places.map(|name| roster.expected(name)).collect();
    let mut places = places?;
    places.sort_unstable();
    places.dedup();
    Ok(places)
}

/// Checks the requests as `POST /route` would.
pub(super) fn check(
    drafts: Vec<Draft>,
    file: &TextFile,
    roster: &Roster,
    router: &Router,
) -> Result<Vec<Case>, FileError> {
    let fallback = router.settings.fallback_agent.as_deref();
    let fallback = fallback.and_then(|name| roster.place(name));
    file.gather(drafts.into_iter().map(|mut draft| {
        // To expect the fallback agent is to expect that no candidate is selected.
        draft.expected.retain(|&place| Some(place) != fallback);
        let request = RouteRequest::from_json(&json::raw(&draft.request), |it| router.validate(it));
        let case = request.map(|mut request| {
            request.dry_run = true;
            let turns = request.history.as_deref().unwrap_or_default();
            let last = turns.iter().rev().find_map(|turn| turn.agent.as_deref());
            let stays = |name| {
                roster
                    .place(name)
                    .is_some_and(|p| draft.expected.contains(&p))
            };
            Case {
                line: draft.line,
                switches: last.map(|name| !stays(name)),
                request,
                expected: draft.expected,
            }
        });
        (draft.line, case.map_err(|invalid| invalid.to_string()))
    }))
}
