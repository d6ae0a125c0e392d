//! Reads the labelled tasks that an encoder's weights are fitted to.

use std::path::Path;
use std::sync::Arc;

use super::{AGENTS, AgentSet, CASES, EvalError, TextFile, cases};
use crate::agent::AgentSpec;
use crate::decision::Candidate;
use crate::limits::Limits;
use crate::local_model::fit::Task;

const AGENTS_FILE: &str = "agents.json";
const CASES_FILE: &str = "dev.jsonl";

/// Reads each task in the folder, in order of name. A task is a folder with agents and cases.
pub(crate) fn read_tasks(folder: &Path) -> Result<Vec<Task>, EvalError> {
    let problem = |cause: String| EvalError::Tasks(folder.into(), cause);
    let mut paths = Vec::new();
    for entry in folder.read_dir().map_err(|it| problem(it.to_string()))? {
        paths.push(entry.map_err(|it| problem(it.to_string()))?.path());
    }
    paths.retain(|path| path.join(AGENTS_FILE).exists());
    paths.sort();
    if paths.is_empty() {
        let cause = format!("it has no folder with {AGENTS_FILE} and {CASES_FILE}");
        return Err(problem(cause));
    }
    paths.iter().map(|path| read_task(path)).collect()
}

fn read_task(folder: &Path) -> Result<Task, EvalError> {
    let agents_file = TextFile::open(&folder.join(AGENTS_FILE), &AGENTS)?;
    let agents = AgentSet::read(&[], Some(&agents_file), &Limits::default())?;
    let file = TextFile::open(&folder.join(CASES_FILE), &CASES)?;
    let cases = cases::read(&file, &agents)?.into_iter();
    let cases = file.collect_results(cases.map(|it| (it.line, it.into_labelled(&agents))))?;
    if agents.specs().len() == 0 {
        return Err(agents_file.error("holds no agents").into());
    }
    let candidate = |it: &AgentSpec| Candidate::new(&it.name, &it.description, it.examples.clone());
    let name = folder.file_name().unwrap_or_default();
    Ok(Task {
        name: name.to_string_lossy().into(),
        importance: 1.0,
        needs_examples: false,
        agents: agents.specs().map(candidate).map(Arc::new).collect(),
        cases,
    })
}
