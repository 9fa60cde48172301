//! The `sandbox`, `exec` and `spawn` sections.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{TextOr, WrittenSecret};

/// What a process is given. Paths are relative to Doorward's working folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Sandbox")]
pub(crate) struct WrittenSandbox {
    /// Files and folders that it may read, beyond the system's programs and libraries.
    pub read: Vec<String>,
    /// Files and folders that it may change.
    pub write: Vec<String>,
    /// Its variables. Under `exec`, a value may be a secret, which is masked in the output.
    pub env: BTreeMap<String, TextOr<WrittenSecret>>,
    /// The HTTP requests that it may make, as in a role. Only under `exec`, and for a server.
    pub http: Vec<String>,
    /// Whether it shares the machine's network. Only under `exec`, and for a server.
    pub network: Option<bool>,
    /// Default: `4GiB`.
    pub memory: Option<String>,
    /// Processes and threads at a time. Default: 512.
    pub processes: Option<u64>,
    /// Default: `1m` for a command, `10m` for a child agent.
    pub timeout: Option<String>,
    /// How much output is kept. Default: `512KiB`.
    pub output: Option<String>,
    /// Runs it with no sandbox at all, and marks its events.
    pub unconfined: Option<bool>,
}

/// How many child agents a run may start.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpawnCaps {
    /// Generations below the first run. Default: 3.
    pub max_depth: u32,
    /// Children of one run at a time. Default: 4.
    pub max_parallel: u32,
    /// Children in a whole tree. Default: 32.
    pub max_total: u32,
}

impl Default for SpawnCaps {
    fn default() -> Self {
        Self { max_depth: 3, max_parallel: 4, max_total: 32 }
    }
}
