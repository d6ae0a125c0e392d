//! Applies one write: runs discovery, prepares the models, commits the change to the store and
//! publishes the new snapshot.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::action::Checker;
use super::discovery::{discover, fill_in, needs_discovery};
use super::edit::Change;
use super::{Contents, Edit, Editor, Entry, Registry, RegistryError, Snapshot, Step};
use crate::agent::{StoredAgent, name_key};
use crate::decision::Candidate;
use crate::json::Invalid;
use crate::protocols::Discovery;
use crate::store::{AgentRow, StoreError};

/// How many agent cards and tool lists one import fetches concurrently.
const CONCURRENT_DISCOVERIES: usize = 16;
/// How long a write is retried while other replicas keep committing first.
const CONTENTION_TIMEOUT: Duration = Duration::from_secs(30);
/// A write with more new descriptions and examples than this, which is about a second of encoding,
/// is a large import.
const LARGE_IMPORT_TEXTS: usize = 256;

/// The candidates that a write adds or changes, by revision.
type NewCandidates = HashMap<u64, Arc<Candidate>>;

/// Discovery results, keyed by the record's index in the edit and the agent's identity at the
/// time.
type Discoveries = HashMap<(usize, String), Discovery>;

pub(crate) struct WriteResult {
    pub entries: Vec<Arc<Entry>>,
    /// Whether the write created at least one agent.
    pub created: bool,
    /// The keys of the removed agents.
    pub removed: BTreeSet<String>,
    /// What an import did with each of its records.
    pub steps: Vec<Step>,
}

impl Registry {
    /// Applies an edit. On success, it is durable and visible to routing.
    ///
    /// Dropping the future cancels the write only during discovery. The rest runs in its own task, so
    /// that a client disconnect cannot come between the commit and publishing the snapshot.
    pub(crate) async fn write(
        self: &Arc<Self>,
        edit: Edit,
        editor: Editor,
    ) -> Result<WriteResult, RegistryError> {
        let (registry, abandoned) = (Arc::clone(self), CancellationToken::new());
        let _cancel_on_drop = abandoned.clone().drop_guard();
        let written = tokio::spawn(registry.write_with_retries(edit, editor, abandoned)).await;
        written.unwrap_or(Err(StoreError::Down.into()))
    }

    async fn write_with_retries(
        self: Arc<Self>,
        edit: Edit,
        editor: Editor,
        abandoned: CancellationToken,
    ) -> Result<WriteResult, RegistryError> {
        let (edit, scope) = (&edit, &editor.scope);
        let mut discoveries = Discoveries::new();
        let mut prepared = NewCandidates::default();
        let mut import_guard = None;
        let mut deadline = None;
        loop {
            let mut contents = self.contents.lock().await;
            self.catch_up(&mut contents).await?;
            let checker = Checker::new(self.snapshot(), scope, &self.rules);
            let snapshot = &checker.all;
            let mut change = edit.apply(&checker).await?;
            let undiscovered = self.fill_in_all(edit, &mut change, &discoveries)?;
            if !undiscovered.is_empty() {
                // Agents may be slow to answer, and other writes need not wait for them.
                drop(contents);
                let discovery = self.discover_all(edit, &change, undiscovered);
                let found = abandoned.run_until_cancelled(discovery).await;
                discoveries.extend(found.ok_or_else(|| Invalid::field("", "it was cancelled"))??);
                continue;
            }
            edit.check(&change, &checker)?;
            if let Edit::Import(import) = edit {
                change.specs.retain(|&index, spec| {
                    import.records[index].describe(spec, snapshot, &mut change.steps[index])
                });
            }
            // Encoding a large import takes minutes, so it is done without the lock. A write releases
            // the lock for that only once, so that other writes cannot starve it.
            if prepared.is_empty() && !edit.is_dry_run() {
                let (new, texts) = new_candidates(&change, snapshot);
                if !new.is_empty() {
                    drop((contents, checker, change));
                    if texts > LARGE_IMPORT_TEXTS && import_guard.is_none() {
                        drop(new);
                        import_guard = Some(self.large_import.lock().await);
                    } else {
                        let candidates = Vec::from_iter(new.values().cloned());
                        self.chain.prepare(&candidates).await?;
                        prepared = new;
                    }
                    continue;
                }
            }
            if let Some(written) = self.commit(&mut contents, edit, change, &prepared).await? {
                if !edit.is_dry_run() {
                    log_change(&editor, snapshot, &written);
                }
                return Ok(written);
            }
            if *deadline.get_or_insert(Instant::now() + CONTENTION_TIMEOUT) < Instant::now() {
                return Err(StoreError::Down.into());
            }
        }
    }

    /// Fills in the discovered fields, and returns the indices of the records that still need
    /// discovery.
    fn fill_in_all(
        &self,
        edit: &Edit,
        change: &mut Change,
        found: &Discoveries,
    ) -> Result<Vec<usize>, Invalid> {
        let mut undiscovered = Vec::new();
        let mut invalid = Invalid::default();
        for (&index, spec) in &mut change.specs {
            let discovery = if needs_discovery(spec) {
                found.get(&(index, spec.identity())).cloned()
            } else {
                Some(Discovery::default())
            };
            match discovery.map(|discovery| fill_in(spec, discovery, &self.rules.limits)) {
                Some(Err(errors)) => invalid.extend_at(&edit.path(index), errors),
                Some(Ok(())) => spec.fill_description(),
                None => undiscovered.push(index),
            }
        }
        invalid.or(undiscovered)
    }

    async fn discover_all(
        &self,
        edit: &Edit,
        change: &Change,
        indices: Vec<usize>,
    ) -> Result<Discoveries, Invalid> {
        let requests = stream::iter(indices).map(|index| async move {
            (index, discover(&change.specs[&index], &self.rules).await)
        });
        let mut answers = requests.buffered(CONCURRENT_DISCOVERIES);
        let mut found = Discoveries::new();
        let mut invalid = Invalid::default();
        while !invalid.is_full()
            && let Some((index, answer)) = answers.next().await
        {
            if let Some(discovery) = invalid.part(&edit.path(index), answer) {
                found.insert((index, change.specs[&index].identity()), discovery);
            }
        }
        invalid.or(found)
    }

    /// Commits the change and publishes its snapshot, unless the edit is a dry run. Returns `None` if
    /// another replica wrote first.
    async fn commit(
        &self,
        contents: &mut Contents,
        edit: &Edit,
        change: Change,
        prepared: &NewCandidates,
    ) -> Result<Option<WriteResult>, RegistryError> {
        let store = self.store.as_ref().ok_or(StoreError::Down)?;
        let mut next = contents.clone();
        next.version += 1;
        let mut rows = Vec::new();
        let mut created = false;
        for (index, spec) in change.specs {
            let key = name_key(&spec.name);
            let previous = next.stored.get(&key).map(|entry| &**entry);
            let last = next.stored.last().map_or(0, |(_, last)| last.position);
            created |= previous.is_none();
            let unknown_fields = previous.map(|entry| entry.unknown_fields.clone());
            let agent = StoredAgent {
                spec,
                unknown_fields: unknown_fields.unwrap_or_default(),
                unsupported: None,
            };
            let row = AgentRow {
                key,
                position: previous.map_or(last + 1, |entry| entry.position),
                revision: next.version,
                record: agent.to_record(),
            };
            let entry = Entry::stored(agent, &row, previous, &self.rules);
            let mut entry = entry.map_err(|errors| errors.prefixed(&edit.path(index)))?;
            // There is none if another write changed the agent in the meantime, but then the texts
            // of both versions are already encoded.
            if let Some(candidate) = prepared.get(&entry.candidate.revision) {
                entry.candidate = Arc::clone(candidate);
            }
            rows.push(row);
            next.stored.insert(entry.key.clone(), Arc::new(entry));
            tokio::task::coop::consume_budget().await;
        }
        next.stored.retain(|key, _| !change.remove.contains(key));
        let is_needed = !rows.is_empty() || !change.remove.is_empty();
        if is_needed && !edit.is_dry_run() {
            let snapshot = self.prepare_snapshot(&mut next).await?;
            let committed = store.commit(contents.version, &rows, &change.remove).await;
            if !committed? {
                return Ok(None);
            }
            self.snapshot.store(Arc::new(snapshot));
            contents.clone_from(&next);
        }
        let entries = rows.iter().filter_map(|row| next.stored.get(&row.key));
        Ok(Some(WriteResult {
            entries: entries.cloned().collect(),
            created,
            removed: change.remove,
            steps: change.steps,
        }))
    }
}

/// Returns the candidates that are new, or whose name, description or examples have changed, and how
/// many of their texts have yet to be encoded.
fn new_candidates(change: &Change, agents: &Snapshot) -> (NewCandidates, usize) {
    let (mut new, mut texts) = (NewCandidates::new(), 0);
    for spec in change.specs.values() {
        let candidate = Candidate::new(&spec.name, &spec.description, spec.examples.clone());
        let previous = agents.get(&spec.name).map(|entry| &entry.candidate);
        if previous.is_none_or(|previous| previous.revision != candidate.revision) {
            let known: HashSet<_> = previous.iter().flat_map(|it| &it.examples).collect();
            let examples = spec.examples.iter().filter(|it| !known.contains(it));
            texts += 1 + examples.count();
            new.insert(candidate.revision, Arc::new(candidate));
        }
    }
    (new, texts)
}

/// Logs who changed which fields. Their values are left out, since any of them may hold a secret.
fn log_change(editor: &Editor, before: &Snapshot, written: &WriteResult) {
    let key = Some(&*editor.name).filter(|name| !name.is_empty());
    for Entry { spec, .. } in written.entries.iter().map(Arc::as_ref) {
        let previous = before.get(&spec.name).map(|entry| &entry.spec);
        let action = previous.map_or("registered", |_| "changed");
        let changed = spec.changed_fields(previous).join(", ");
        tracing::info!(key, agent = spec.name, changed, "an agent was {action}");
    }
    for entry in written.removed.iter().filter_map(|key| before.get(key)) {
        tracing::info!(key, agent = entry.spec.name, "an agent was deleted");
    }
}
