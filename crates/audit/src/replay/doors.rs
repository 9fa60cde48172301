//! What a draft changes at the doors, through settings that are no part of a call's judgement.

use doorward_policy::{Code, Kind, Layer, Objection, Policy, Server, Verdict};

use super::Replayer;
use crate::Result;
use crate::feed::RunEvent;

impl Replayer<'_> {
    /// Whether the draft changes a setting by which a door refused `call`, or now might. What the
    /// door would then find, such as a server's tools or the children alive, is not on record.
    pub(super) fn may_differ_at_door(&mut self, call: &RunEvent) -> Result<bool> {
        if !call.through_door {
            return Ok(false);
        }
        let (then, draft) = (self.recorded_policy(call)?, &*self.draft);
        let (old, new) = (&then.settings().sandboxes, &draft.settings().sandboxes);
        Ok(match call.code {
            Some(Code::LimitSpawnDepth) => new.spawn.max_depth > old.spawn.max_depth,
            Some(Code::LimitSpawnParallel) => new.spawn.max_parallel > old.spawn.max_parallel,
            Some(Code::LimitSpawnTotal) => new.spawn.max_total > old.spawn.max_total,
            Some(Code::PathLeavesWorkspace) => {
                new.of(call.agent()).workspace != old.of(call.agent()).workspace
            }
            Some(
                Code::NotFound
                | Code::NotGranted
                | Code::ToolWithheld
                | Code::ServerUnavailable
                | Code::SignInRequired
                | Code::CredentialUnavailable,
            ) => server_of(draft, call).is_some_and(|new| Some(new) != server_of(&then, call)),
            _ => {
                call.kind == Some(Kind::Spawn)
                    && call.verdict == Some(Verdict::Allow)
                    && (new.spawn.max_depth < old.spawn.max_depth
                        || new.spawn.max_parallel < old.spawn.max_parallel
                        || new.spawn.max_total < old.spawn.max_total)
            }
        })
    }

    /// The door's refusal of a call whose server the draft drops.
    pub(super) fn lost_server(&mut self, call: &RunEvent) -> Result<Option<Objection>> {
        let is_lost = call.through_door
            && matches!(call.kind, Some(Kind::Tool | Kind::Prompt | Kind::Resource))
            && server_of(&self.draft, call).is_none()
            && server_of(&*self.recorded_policy(call)?, call).is_some();
        Ok(is_lost.then(|| Objection::deny(Layer::Grant, Code::NotFound, "No server has this.")))
    }
}

fn server_of<'a>(policy: &'a Policy, call: &RunEvent) -> Option<&'a Server> {
    let owners = policy.servers().iter().filter(|server| call.name().starts_with(&server.prefix));
    owners.max_by_key(|server| server.prefix.len())
}
