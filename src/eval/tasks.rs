//! Reads the labelled tasks that an encoder's weights are fitted to.

use std::path::Path;
use std::sync::Arc;

use super::{AgentSet, EvalError, TextFile, cases};
use crate::decision::Candidate;
use crate::limits::Limits;
use crate::local_model::fit::Task;

const AGENTS_FILE: &str = "agents.json";
const CASES_FILE: &str = "dev.jsonl";

/// Reads each task in the folder, in order of name. A task is a folder with agents and cases.
pub(crate) fn read_tasks(folder: &Path) -> Result<Vec<Task>, EvalError> {
    let problem = |cause: String| EvalError::Tasks(folder.into(), cause);
    let entries = folder
        .read_dir()
        .and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<std::path::PathBuf> = entries.map_err(|error| problem(error.to_string()))?;
    paths.retain(|path| path.join(AGENTS_FILE).exists());
    paths.sort();
    if paths.is_empty() {
        return Err(problem(format!(
            "it has no folder with {AGENTS_FILE} and {CASES_FILE}"
        )));
    }
    paths.iter().map(|path| read_task(path)).collect()
}

fn read_task(folder: &Path) -> Result<Task, EvalError> {
    let agents_file = TextFile::open(&folder.join(AGENTS_FILE))?;
    let agents = AgentSet::read(&[], Some(&agents_file), &Limits::default())?;
    let file = TextFile::open(&folder.join(CASES_FILE))?;
    let (cases, _) = cases::read(&file, &agents)?;
    let candidates = agents
        .specs()
        .map(|spec| Candidate::new(&spec.name, &spec.description, spec.examples.clone()));
    let task = Task {
        name: folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        importance: 1.0,
        needs_examples: false,
        agents: candidates.map(Arc::new).collect(),
        cases: file.collect_results(cases.into_iter().map(|case| case.into_labelled(&agents)))?,
    };
    if task.agents.is_empty() {
        return Err(agents_file.error("holds no agents").into());
    }
    Ok(task)
}
