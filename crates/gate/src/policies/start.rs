//! What a node's start does to the policy. A restart is no decision, so it must not undo one: a
//! file, or the `POLICY_*` variables, are applied only if they are news.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use doorward_policy::{Narrowing, Policy, Sources};
use serde::{Deserialize, Serialize};

use super::Policies;
use super::apply::NextPolicy;
use super::secrets::require_secrets;
use super::versions::PolicyVersion;
use crate::{Caller, Error, Reader, Result, files};

const MEMORY_FILE: &str = "last-start.json";

/// What a node brings when it starts.
pub struct NodeStart {
    /// The policy's file, and what it held.
    pub file: Option<(PathBuf, Policy)>,
    /// `None` leaves the variables in force as they are.
    pub variables: Option<Narrowing>,
    /// Whether another process is serving from the same data folder.
    pub has_company: bool,
    /// Whether a policy that comes over HTTP may open anything on this machine.
    pub trusts_remote_policies: bool,
}

/// What became of a file, or of the variables.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartOutcome {
    /// The node brought nothing, or what was in force.
    Same,
    Applied,
    /// They were replaced since they were in force, and that stands.
    Superseded,
}

/// What a start did.
pub struct Started {
    pub before: Option<PolicyVersion>,
    pub active: PolicyVersion,
    pub file: StartOutcome,
    pub variables: StartOutcome,
}

/// What the starts from one data folder have brought.
#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
#[serde(default)]
struct StartMemory {
    files: BTreeMap<String, Brought>,
    variables: Option<Brought>,
    /// The last version whose file a start from this folder applied.
    own: Option<u64>,
}

#[derive(PartialEq, Clone, Serialize, Deserialize)]
struct Brought {
    fingerprint: String,
    /// The version in force after that start.
    seq: u64,
}

/// A start, worked out against the version that was then active.
struct StartPlan {
    before: Option<PolicyVersion>,
    next: NextPolicy,
    file: StartOutcome,
    variables: StartOutcome,
}

impl Policies {
    /// Settles the policy for a process that is about to open the doors.
    pub async fn start(&self, operator: &Caller, start: NodeStart) -> Result<Started> {
        let _ = self.remote.is_trusting.set(start.trusts_remote_policies);
        let start = Arc::new(start);
        loop {
            let (brought, guard) = (start.clone(), self.remote.clone());
            let plan = self.db.with_reader(move |reader| {
                let plan = brought.plan(reader)?;
                let policy = plan.next.policy();
                plan.next
                    .last_local
                    .iter()
                    .try_for_each(|&seq| guard.admit(reader, seq, policy))?;
                Ok(plan)
            });
            let StartPlan { before, next, file, variables } = plan.await?;
            let Some(active) = self.replace(operator, before.clone(), next).await? else {
                continue;
            };
            let started = Started { before, active, file, variables };
            let remember = move |reader: &Reader| {
                // Without its memory a node applies less, never more.
                if let Err(error) = start.remember(reader, &started) {
                    tracing::warn!(%error, "cannot note this start in the data folder");
                }
                Ok(started)
            };
            return self.db.with_reader(remember).await;
        }
    }
}

impl NodeStart {
    fn plan(&self, reader: &Reader) -> Result<StartPlan> {
        let (history, memory) = (reader.policy_history(u32::MAX)?, StartMemory::read(reader));
        let before = history.first().cloned();
        // The files and the variables of each version since `seq`, newest first.
        let since = |seq: u64| {
            let newer = history.iter().take_while(move |version| version.seq > seq);
            newer.filter_map(|version| match reader.policy_as_written(version) {
                Err(Error::Damaged(_)) => None,
                sources => Some(sources),
            })
        };
        let outcome = |changed_since: Option<u64>, is_it: &dyn Fn(&Sources) -> bool| {
            let newest = before.as_ref().map_or(0, |it| it.seq.saturating_sub(1));
            for (seq, outcome) in [
                (newest, StartOutcome::Same),
                (changed_since.unwrap_or(0), StartOutcome::Superseded),
            ] {
                for sources in since(seq) {
                    if is_it(&sources?) {
                        return Ok(outcome);
                    }
                }
            }
            Ok::<_, Error>(StartOutcome::Applied)
        };

        let mut file = StartOutcome::Same;
        if let Some(((_, policy), (path, print))) = self.file.as_ref().zip(self.file_print(reader))
        {
            // A node that goes from one of its files to another undoes only what it did itself.
            let own = memory.own.filter(|&own| {
                !self.has_company && before.as_ref().is_some_and(|it| it.seq == own)
            });
            let edited = memory.files.get(&path).filter(|last| last.fingerprint != print);
            let changed_since = own.or(edited.map(|last| last.seq));
            file = outcome(changed_since, &|sources| policy.reads_the_same_as(sources))?;
        }
        let in_force =
            before.as_ref().map(|it| reader.variables_of(it)).transpose()?.unwrap_or_default();
        let mut variables = StartOutcome::Same;
        if let Some(brought) = self.variables.as_ref().filter(|brought| **brought != in_force) {
            let last = memory.variables.filter(|_| !self.has_company);
            let changed = last.filter(|last| last.fingerprint != fingerprint(reader, brought));
            variables = match changed {
                None if brought.is_empty() => StartOutcome::Superseded,
                _ => outcome(changed.map(|last| last.seq), &|sources| {
                    Narrowing::of(sources).is_ok_and(|it| it == *brought)
                })?,
            };
        }

        let own_file = self.file.as_ref().filter(|_| file != StartOutcome::Superseded);
        own_file.iter().try_for_each(|(_, policy)| require_secrets(policy))?;
        let sources = match (own_file.filter(|_| file == StartOutcome::Applied), &before) {
            (Some((_, policy)), _) => policy.sources().clone(),
            (None, Some(before)) => reader.policy_as_written(before)?,
            (None, None) => return Err(Error::NotFound("policy: none has been applied yet")),
        };
        let narrowing = self
            .variables
            .as_ref()
            .filter(|_| variables == StartOutcome::Applied)
            .unwrap_or(&in_force);
        let policy = Policy::from_record(&narrowing.apply_to(&sources)).map_err(|mistakes| {
            Error::Unavailable(format!("the active policy does not load: {mistakes}"))
        })?;
        // Even when nothing changes: what release 0.1 stored is recorded again, without its literals.
        let mut next = NextPolicy::new(reader, policy, narrowing)?;
        next.last_local =
            before.as_ref().and_then(|it| it.last_local).filter(|_| own_file.is_none());
        Ok(StartPlan { before, next, file, variables })
    }

    /// The file's full path, and the fingerprint of its texts.
    fn file_print(&self, reader: &Reader) -> Option<(String, String)> {
        let (path, policy) = self.file.as_ref()?;
        let texts: Vec<_> = policy.files().into_iter().map(|file| file.text).collect();
        Some((std::path::absolute(path).ok()?.display().to_string(), fingerprint(reader, &texts)))
    }

    fn remember(&self, reader: &Reader, started: &Started) -> Result<()> {
        let _lock = reader.installation.lock_checkpoint()?;
        let (before, seq) = (StartMemory::read(reader), started.active.seq);
        let mut memory = before.clone();
        memory.files.extend(
            self.file_print(reader).map(|(path, fingerprint)| (path, Brought { fingerprint, seq })),
        );
        if let Some(variables) = self.variables.as_ref().filter(|_| !self.has_company) {
            memory.variables = Some(Brought { fingerprint: fingerprint(reader, variables), seq });
        }
        let was_own = started.before.as_ref().is_some_and(|it| Some(it.seq) == memory.own);
        if !self.has_company && (started.file == StartOutcome::Applied || was_own) {
            memory.own = Some(seq);
        }
        if memory == before {
            return Ok(());
        }
        let text = doorward_value::json!(memory).to_string();
        files::replace(&reader.installation.folder().join(MEMORY_FILE), text.as_bytes())
    }
}

impl StartMemory {
    fn read(reader: &Reader) -> Self {
        let text = std::fs::read(reader.installation.folder().join(MEMORY_FILE));
        text.ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
    }
}

fn fingerprint(reader: &Reader, value: &impl Serialize) -> String {
    let text = doorward_value::json!(value).to_string();
    reader
        .keyring()
        .map(|keyring| keyring.fingerprint("start", &[text.as_bytes()]))
        .unwrap_or_default()
}
