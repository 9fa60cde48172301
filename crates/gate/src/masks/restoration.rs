//! Turns a call's stand-ins back, or says why the call cannot run with them.

use std::sync::Arc;

use doorward_content::{Originals, StandIn, holds_plain_mask};
use doorward_policy::{Code, Kind, Layer, Objection};
use doorward_value::Value;

use super::masking::Masking;
use super::stored::{MaskTally, issued_slot};
use crate::database::transaction::Transaction;
use crate::{Result, Run};

/// A few stand-ins must not grow into more than a request may carry.
const MAX_RESTORED_BYTES: usize = 16 << 20;
const MAX_STRANGERS: usize = 1000;

#[derive(Default)]
pub(crate) struct Restoration {
    pub(crate) originals: Originals,
    /// The arguments, if anything in them was restored.
    pub(crate) args: Option<Value>,
    pub(crate) leftovers: LeftoverMasks,
}

/// The masks that stay in a call.
#[derive(Clone, Default)]
pub(crate) struct LeftoverMasks {
    objection: Option<Objection>,
    /// What looks like a stand-in, and is not in the tree's vault. It may be mere text.
    strangers: Vec<StandIn>,
    has_plain: bool,
}

impl Restoration {
    pub(crate) fn of(masking: &Masking, kind: Kind, args: &Value) -> Self {
        let (mut restoration, destination) = (Self::default(), &masking.source);
        if destination.is_model() {
            return restoration;
        }
        let Self { originals, leftovers, .. } = &mut restoration;
        // A resource is named by its address, so a restored one would not be what was granted.
        let can_restore = matches!(kind, Kind::Tool | Kind::Prompt | Kind::Exec | Kind::Spawn);
        let mut bytes = 0;
        for stand_in in StandIn::all_in_json(args) {
            let Some(value) = masking.vault.values.get(&stand_in) else {
                leftovers.strangers.push(stand_in);
                continue;
            };
            bytes += value.original.text.len();
            if bytes > MAX_RESTORED_BYTES {
                leftovers.objection = Some(denial(
                    "Its masked values are too long together. Split it into smaller calls.",
                ));
                return Self { leftovers: restoration.leftovers, ..Self::default() };
            }
            masking.note_masked(&value.original);
            if can_restore && value.may_go_to(destination) {
                originals.extend([(stand_in, value.original.clone())]);
            } else if leftovers.objection.is_none() {
                leftovers.objection = Some(denial(&format!(
                    "{stand_in} stands for a value that may only go back to where it came from. Leave it \
                     out, or ask the person you work for to pass it on."
                )));
            }
        }
        leftovers.strangers.sort_unstable();
        leftovers.strangers.dedup();
        if leftovers.strangers.len() > MAX_STRANGERS {
            leftovers.objection =
                Some(denial("It has too many masks that this run does not know."));
        }
        leftovers.has_plain = holds_plain_mask(args);
        if destination.takes_masks() {
            *leftovers = LeftoverMasks::default();
        }
        if !originals.is_empty() {
            let mut restored = args.clone();
            originals.restore_json(&mut restored);
            restoration.args = Some(restored);
        }
        restoration
    }
}

impl LeftoverMasks {
    pub(crate) fn reads(&self) -> impl Iterator<Item = Arc<str>> {
        self.strangers.iter().take(MAX_STRANGERS).map(|&it| issued_slot(it).key().clone())
    }

    /// Why the call cannot run, if any of them is a mask that Doorward gave out.
    pub(crate) fn objection(
        &self,
        transaction: &mut Transaction,
        run: &Run,
    ) -> Result<Option<Objection>> {
        if self.objection.is_some() {
            return Ok(self.objection.clone());
        }
        for &stand_in in &self.strangers {
            if transaction.get(&issued_slot(stand_in))?.is_some() {
                return Ok(Some(denial(&format!(
                    "{stand_in} is from another run, or its value was erased. Read the value again, \
                     and use the mask that you get then."
                ))));
            }
        }
        let is_mask = self.has_plain && MaskTally::of(transaction, run)?.shown_plain;
        Ok(is_mask.then(|| {
            denial(
                "The tool would get the text [REDACTED] in place of the value. Leave that part as it \
                 is and change only what is around it, or ask the person you work for.",
            )
        }))
    }
}

fn denial(advice: &str) -> Objection {
    let reason = format!("This call carries a mask that cannot be restored. {advice}");
    Objection::deny(Layer::Door, Code::MaskNotRestorable, reason)
}
