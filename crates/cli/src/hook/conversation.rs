//! One run for each conversation. Every hook is a new process, so what they share is kept in files.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use doorward_gate::files;
use doorward_server::api::Whoami;
use doorward_value::{Value, json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::place::{short_hash, state_folder};
use crate::remote::{Refusal, Remote};

/// A host that crashes never says that its conversation has ended.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(30 * 24);
const OWN_PROMPT: &str = "own-prompt";

pub struct Conversation {
    pub gate: Remote,
    folder: PathBuf,
    /// What a new run is opened with.
    brief: Value,
}

/// A conversation's run. A later run keeps the project, since an agent chooses where its calls start.
#[derive(Serialize, Deserialize)]
pub struct CurrentRun {
    id: Uuid,
    pub project: Option<String>,
}

impl Conversation {
    /// `name` tells this conversation from all others, on all servers.
    pub fn new(gate: Remote, name: &str, brief: Value) -> Result<Self> {
        let folder = state_folder()?.join("conversations").join(short_hash(name));
        files::create_private(&folder)?;
        Ok(Self { gate, folder, brief })
    }

    /// Posts to the conversation's run or, if that has closed or gone, to a new one.
    pub fn post<T: DeserializeOwned>(
        &self,
        action: &str,
        body: &impl Serialize,
    ) -> Result<(Uuid, T)> {
        let post = |run| Ok((run, self.gate.post(&format!("/v1/runs/{run}/{action}"), body)?));
        let run = self.run(None)?.id;
        post(run).or_else(|error: anyhow::Error| match error.downcast_ref() {
            Some(Refusal { status: 404 | 409, .. }) => post(self.run(Some(run))?.id),
            _ => Err(error),
        })
    }

    /// The agent has arranged for words of its own to come back as a prompt.
    pub fn note_own_prompt(&self) -> Result<()> {
        Ok(fs::write(self.folder.join(OWN_PROMPT), "")?)
    }

    pub fn agent_may_prompt(&self) -> bool {
        self.folder.join(OWN_PROMPT).exists()
    }

    pub fn note_call(&self, tool_use: &str, run: Uuid, call: Uuid) -> Result<()> {
        Ok(fs::write(self.folder.join(short_hash(tool_use)), json!([run, call]).to_string())?)
    }

    /// The run and the call that were noted for `tool_use`.
    pub fn take_call(&self, tool_use: &str) -> Option<(Uuid, Uuid)> {
        let file = self.folder.join(short_hash(tool_use));
        let noted = serde_json::from_slice(&fs::read(&file).ok()?).ok();
        fs::remove_file(file).ok().and(noted)
    }

    pub fn end(self) -> Result<()> {
        let run = fs::read_to_string(self.folder.join("run")).unwrap_or_default();
        fs::remove_dir_all(&self.folder)?;
        // A run token's run is for whoever opened it to close.
        match serde_json::from_str(&run) {
            Ok(CurrentRun { id: run, .. }) if self.whoami()?.run.is_none() => {
                self.gate.post::<Value>(&format!("/v1/runs/{run}/close"), &json!({})).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// The conversation's run, which is opened if there is none but `ended`.
    pub fn run(&self, ended: Option<Uuid>) -> Result<CurrentRun> {
        // Hosts run tools in parallel, and the first of them must not each open a run.
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join("run"))?;
        file.lock()?;
        let mut noted = String::new();
        file.read_to_string(&mut noted)?;
        let project = match serde_json::from_str::<CurrentRun>(&noted) {
            Ok(run) if Some(run.id) != ended => return Ok(run),
            Ok(run) => run.project,
            Err(_) => self.brief["context"]["project"].as_str().map(str::to_owned),
        };
        let run = self.open(project)?;
        file.rewind()?;
        write!(file, "{}", json!(run))?;
        self.forget_old_conversations();
        Ok(run)
    }

    fn open(&self, project: Option<String>) -> Result<CurrentRun> {
        let (caller, mut brief) = (self.whoami()?, self.brief.clone());
        if let Some(id) = caller.run {
            return Ok(CurrentRun { id, project });
        }
        brief["context"]["project"] = json!(project);
        if brief["agent"].is_null() {
            brief["agent"] = caller.agent.map_or_else(|| brief["label"].clone(), Value::from);
        }
        let opened: Value = self.gate.post("/v1/runs", &brief)?;
        let id = opened["id"].as_str().and_then(|id| id.parse().ok());
        Ok(CurrentRun { id: id.context("the gate's answer makes no sense")?, project })
    }

    pub fn whoami(&self) -> Result<Whoami> {
        self.gate.get("/v1/whoami", &())
    }

    fn forget_old_conversations(&self) {
        for other in
            self.folder.parent().and_then(|all| all.read_dir().ok()).into_iter().flatten().flatten()
        {
            let idle = other.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
            if idle.is_some_and(|idle| idle > FORGOTTEN_AFTER) && other.path() != self.folder {
                let _ = fs::remove_dir_all(other.path());
            }
        }
    }
}
