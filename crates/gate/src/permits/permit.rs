//! Leave to make one call.

use std::sync::Arc;

use doorward_content::{Audience, Originals, Redactor};
use doorward_policy::model::{Amendment, Model};
use doorward_policy::{Kind, Objection, Policy, Secret};
use doorward_value::Value;
use uuid::Uuid;

use super::Permits;
use super::concealed::Concealed;
use super::repeat::Lease;
use crate::calls::allowed::AllowedCall;
use crate::calls::results::Handover;
use crate::masks::masking::Masking;
use crate::spans::CallSpan;
use crate::{ActivePolicy, Caller, Outcome, Recorded, Reporter, Result, Run};

/// An allowed call. If it is dropped unfinished, the call's outcome stays unknown.
#[must_use = "an allowed call is owed its result"]
pub struct Permit {
    pub(super) permits: Arc<Permits>,
    pub(super) caller: Arc<Caller>,
    pub(super) run: Arc<Run>,
    pub(super) id: Uuid,
    pub(super) call: Arc<AllowedCall>,
    active: Arc<ActivePolicy>,
    lease: Option<Lease>,
    concealed: Concealed,
    pub(super) masking: Masking,
    pub(super) span: Option<CallSpan>,
}

impl Permit {
    pub(super) fn new(
        permits: &Arc<Permits>,
        caller: &Arc<Caller>,
        run: Arc<Run>,
        (id, call): (Uuid, Arc<AllowedCall>),
        active: Arc<ActivePolicy>,
        masking: Masking,
        lease: Option<Lease>,
    ) -> Self {
        Self {
            permits: permits.clone(),
            caller: caller.clone(),
            run,
            id,
            call,
            active,
            lease,
            concealed: Concealed::default(),
            masking,
            span: None,
        }
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    pub fn caller(&self) -> &Arc<Caller> {
        &self.caller
    }

    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    pub fn agent(&self) -> &str {
        self.call.agent.as_deref().unwrap_or_default()
    }

    /// The policy that allowed the call, and so says how to make it.
    pub fn policy(&self) -> &Arc<Policy> {
        &self.active.policy
    }

    /// Where a model call leads. Absent if the policy grants the name but does not define it.
    pub fn model(&self) -> Option<&Arc<Model>> {
        self.call.budgets.as_ref().map(|budgets| &budgets.model)
    }

    /// What a door has to change in a request to a model.
    pub fn amendment(&self) -> &Amendment {
        &self.call.amendment
    }

    /// The `traceparent` to send upstream, if calls are traced.
    pub fn trace_parent(&self) -> Option<String> {
        self.span.as_ref()?.as_parent()
    }

    /// Whether a budget holds an amount until the call's usage is known.
    pub fn has_reserved(&self) -> bool {
        self.call.budgets.as_ref().is_some_and(|budgets| !budgets.reservations.is_empty())
    }

    /// Whether the call has an idempotency key, so that its answer may be asked for again.
    pub fn is_repeatable(&self) -> bool {
        self.lease.is_some()
    }

    /// The value of a secret that the call needs. From now on it is masked.
    pub fn secret(&self, secret: &Secret) -> Result<String> {
        self.permits.policies.hand_out(secret)
    }

    /// The credentials that Doorward holds, for a door that masks only those, in bytes of any kind.
    pub fn held_secrets(&self) -> Arc<[String]> {
        self.newest_policy().held.clone()
    }

    /// Masks a credential that comes from elsewhere, such as a minted token, in the call's output.
    pub fn conceal(&mut self, credential: &str) {
        self.concealed.add(credential);
    }

    /// Turns the stand-ins in a part of the call's arguments back, as they were when it was judged.
    /// A door does this before it makes the call.
    pub fn restore(&self, args: &mut Value) {
        if self.restores() {
            self.call.restored.restore_json(args);
        }
    }

    pub fn restores(&self) -> bool {
        !self.call.restored.is_empty()
    }

    /// Has `mask` mask what is sent to a model, and gives the values that may be restored in its answer.
    pub fn mask_prompt(&self, mask: impl FnMut(&Redactor)) -> Originals {
        self.masking.show(&self.newest_policy().redactor.toward(&[Audience::Model]), mask);
        self.masking.originals()
    }

    /// For text that the door passes on to the agent as it flows. It knows each [`Self::secret`] so far.
    pub fn redactor(&self) -> Arc<Redactor> {
        Arc::new(self.masking.showing(&self.newest_policy().for_agent))
    }

    /// Masks what the agent is to be shown in mid-call, and says whether the rules on results let it through.
    pub fn screen(&self, content: &mut Value) -> bool {
        self.concealed.hide_in(content);
        let active = self.newest_policy();
        let tool = self.call.name.as_deref().filter(|_| self.call.kind == Some(Kind::Tool));
        let is_allowed = active.screen(self.agent(), tool, &[content]).denial.is_none();
        self.masking.showing(&active.for_agent).mask_json(content);
        is_allowed
    }

    /// Completes once the call's agent or run is suspended, on this node or another.
    pub fn suspended(&self) -> impl Future<Output = Objection> + use<> {
        let (kill_switch, run, call) =
            (self.permits.kill_switch.clone(), self.run.clone(), self.call.clone());
        async move { kill_switch.suspension_of(&run, call.agent.as_deref().unwrap_or_default()).await }
    }

    /// Does `work`, unless a suspension comes first.
    pub async fn watch<T>(&self, work: impl Future<Output = T>) -> Result<T, Objection> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            objection = self.suspended() => Err(objection),
        }
    }

    /// Records what came of the call, and gives it as the agent may see it.
    pub async fn finish(mut self, mut outcome: Outcome) -> Result<Recorded> {
        self.span.iter_mut().for_each(|span| span.note_outcome(&outcome));
        for part in outcome.output.iter_mut().chain(&mut outcome.error) {
            if self.concealed.hide_in(part) {
                self.masking.note_plain_mask();
            }
        }
        let handover = Handover {
            is_repeatable: self.is_repeatable(),
            reporter: Reporter::default(),
            masking: self.masking,
        };
        // The result is first-hand, so it is recorded even if the key was revoked meanwhile.
        let recorded =
            self.permits.calls.record(None, &self.run, &self.call, outcome, handover).await?;
        self.span.iter_mut().for_each(|span| span.note_withholding(&recorded));
        Ok(recorded)
    }

    fn newest_policy(&self) -> Arc<ActivePolicy> {
        self.permits.policies.last_seen_after(&self.active)
    }
}
