//! Where a masked value came from, which is where it may go again.

use doorward_content::Reach;
use doorward_ledger::SmolStr;
use doorward_policy::Kind;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Tools whose names differ only by these verbs keep the same things, as `read_note` and `edit_note` do.
const VERBS: [&str; 12] = [
    "read", "write", "edit", "multi", "load", "save", "get", "set", "put", "update", "append",
    "apply",
];
/// What is left of the names of coding agents' file tools, and of their shells.
const FILES: [&str; 6] = ["", "file", "files", "grep", "notebook", "patch"];
const SHELLS: [&str; 4] = ["bash", "shell", "exec_command", "power_shell"];

/// The other side of a call: what returns a value, or what is to be given one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValueSource {
    party: Counterpart,
    /// The run whose own process handles the value, as at a check or at the model door.
    handled_by: Option<Uuid>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Counterpart {
    /// A model, to which the agent sent the value.
    Model,
    /// A tool that the caller runs.
    Tool(SmolStr),
    /// All that one door reaches under this name, such as a server's tools.
    Door(SmolStr),
    Commands,
    Proxy,
    Child(SmolStr),
}

impl ValueSource {
    pub(crate) fn of_check(run: Uuid, tool: &str) -> Self {
        Self { party: Counterpart::Tool(tool.into()), handled_by: Some(run) }
    }

    pub(crate) fn of_door(run: Uuid, kind: Kind, name: &str, server: Option<&str>) -> Self {
        let party = match kind {
            Kind::Model => return Self::of_prompt(run),
            Kind::Exec => Counterpart::Commands,
            Kind::Spawn => Counterpart::Child(name.into()),
            _ => Counterpart::Door(server.unwrap_or(name).into()),
        };
        Self { party, handled_by: None }
    }

    /// Content that a proxy has inspected, and that no tool is known to have given.
    pub(crate) fn of_proxy(run: Uuid) -> Self {
        Self { party: Counterpart::Proxy, handled_by: Some(run) }
    }

    fn of_prompt(run: Uuid) -> Self {
        Self { party: Counterpart::Model, handled_by: Some(run) }
    }

    pub(super) fn is_model(&self) -> bool {
        self.party == Counterpart::Model
    }

    /// A model or a child agent, which can work with a stand-in as well as the caller can.
    pub(super) fn takes_masks(&self) -> bool {
        matches!(self.party, Counterpart::Model | Counterpart::Child(_))
    }

    /// Whether a value that came from `source` may be restored toward this one.
    pub(super) fn may_get(&self, source: &Self, reach: Reach) -> bool {
        // Restoring for a run's own process hands it the value, so that process must have had it.
        if self.handled_by.is_some() && self.handled_by != source.handled_by {
            return false;
        }
        match (&source.party, &self.party) {
            _ if reach == Reach::AnyTool && !self.takes_masks() => true,
            (Counterpart::Tool(from), Counterpart::Tool(to)) => keep_the_same_things(from, to),
            (from, to) => from == to,
        }
    }
}

/// A check names no server, so its tools are told apart by their names.
fn keep_the_same_things(from: &str, to: &str) -> bool {
    if from.contains("__") || to.contains("__") {
        let [from, to] = [from, to].map(|name| name.rsplit_once("__").map(|(server, _)| server));
        return from == to;
    }
    let is = |things: &str, kinds: &[&str]| kinds.contains(&things);
    let [from, to] = [from, to].map(things_kept_by);
    from == to || is(&to, &FILES) && (is(&from, &FILES) || is(&from, &SHELLS))
}

/// A tool's name in small letters, without its version and its verbs.
fn things_kept_by(tool: &str) -> String {
    let name = tool.split('@').next().unwrap_or_default().as_bytes();
    let words = name
        .split(|byte| b"_-.".contains(byte))
        .flat_map(|part| part.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())));
    let words = words.map(|word| String::from_utf8_lossy(word).to_lowercase());
    words.filter(|word| !VERBS.contains(&word.as_str())).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::keep_the_same_things as same;

    #[test]
    fn a_value_goes_back_only_to_tools_that_keep_the_same_things() {
        for (from, to) in [
            ("Read", "MultiEdit"),
            ("Bash", "apply_patch"),
            ("readFile", "write_file@2"),
            ("get_config", "set_config"),
            ("mcp__fs__cat", "mcp__fs__tee"),
        ] {
            assert!(same(from, to), "{from} to {to}");
        }
        for (from, to) in [
            ("Read", "Bash"),
            ("Read", "WebFetch"),
            ("read_file", "upload_file"),
            ("get_config", "Write"),
            ("mcp__fs__read", "mcp__mail__write"),
            ("fs__read", "read"),
        ] {
            assert!(!same(from, to), "{from} to {to}");
        }
    }
}
