//! What a door tells the gate about a call.

use doorward_content::Originals;
use doorward_policy::{Call, Judgement, Kind, Objection, Policy, ToolEffect};
use doorward_value::Value;

use crate::{ClientConversation, spawn_objection};

/// What a door has found out about a call that the call's text does not show.
#[derive(Clone, Default)]
pub struct Findings {
    /// Why the door cannot make the call. Unless an earlier layer denies it, this does, so the
    /// attempt is on record and uses no approval or limit.
    pub obstacle: Option<Objection>,
    /// Another reading of the arguments. It is judged too, and the stricter verdict stands.
    pub other_args: Option<Value>,
    /// The server behind the call. A masked value goes back only to the server that returned it.
    pub server: Option<String>,
    /// What the tool's pinned definition says that it does.
    pub effect: Option<ToolEffect>,
    /// With a key, the call goes in the run that is kept for this.
    pub conversation: Option<ClientConversation>,
    /// The client offers its model web search unasked, and works without it.
    pub may_drop_search: bool,
}

impl Findings {
    pub(crate) fn restored(&self, originals: &Originals) -> Self {
        let mut restored = self.clone();
        restored.other_args.iter_mut().for_each(|args| _ = originals.restore_json(args));
        restored
    }

    pub(crate) fn weigh(&self, policy: &Policy, call: &Call, judgement: &mut Judgement) {
        judgement.insist_on_first_hand();
        self.add_other_reading(policy, call, judgement);
        if let Some(obstacle) = &self.obstacle
            && judgement.denial.as_ref().is_none_or(|denial| obstacle.layer <= denial.layer)
        {
            let (denial, role) = (Some(obstacle.clone()), judgement.role.take());
            *judgement = Judgement { denial, role, ..Judgement::default() };
        }
    }

    pub(crate) fn add_other_reading(
        &self,
        policy: &Policy,
        call: &Call,
        judgement: &mut Judgement,
    ) {
        if judgement.denial.is_some() {
            return;
        }
        if let Some(args) = &self.other_args {
            let mut other = policy.judge(&Call { args, ..*call });
            judgement.add_holds(&mut other);
            judgement.denial = other.denial;
            judgement.observed = judgement.observed.take().or(other.observed);
            judgement.read_history |= other.read_history;
        }
        if call.kind == Kind::Spawn && judgement.denial.is_none() {
            judgement.denial = spawn_objection(policy, call.name, call.person);
        }
    }
}
