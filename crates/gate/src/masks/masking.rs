//! The masks of one call or result: it names the values, and notes what is to be kept of them.

use std::sync::Arc;

use doorward_content::{
    KnownValues, Namer, Original, Originals, Reach, Redactor, StandIn, plain_spelling,
};
use doorward_value::Value;
use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;
use uuid::Uuid;

use super::lookup::Lookup;
use super::source::ValueSource;
use super::stored::{Deposit, MAX_BYTES, MAX_VALUES, MaskPage, MaskTally};
use super::vault::{KeptValue, Vault};
use crate::{ActivePolicy, Keyring};

const MAX_VALUE_BYTES: usize = 16 << 10;
/// An agent can read its own events, so each stand-in there lets it test one guess at a value.
const MAX_LEDGER_STAND_INS: usize = 256;
/// A shorter value would turn up by chance in any output.
const MIN_ECHO_BYTES: usize = 4;

/// Clones share their notes.
#[derive(Clone)]
pub(crate) struct Masking {
    keyring: Arc<Keyring>,
    root: Uuid,
    pub(super) vault: Arc<Vault>,
    /// Whether the vault was read for this call. Calls that add to it side by side would otherwise
    /// keep each other from finishing.
    is_fresh: bool,
    pub(crate) source: ValueSource,
    /// What was restored into the call, which its result may echo.
    restored: Option<Arc<KnownValues>>,
    notes: Arc<Mutex<MaskNotes>>,
}

#[derive(Default)]
struct MaskNotes {
    /// What the vault does not have yet.
    added: IndexMap<StandIn, KeptValue>,
    added_bytes: usize,
    shown_plain: bool,
    /// Every value that was masked, in its plain spelling.
    masked: IndexSet<String>,
    in_ledger: IndexSet<StandIn>,
    /// Values in the ledger's copy that the vault does not follow, and a search for them.
    new_in_ledger: Vec<Original>,
    known_in_ledger: Option<Option<Arc<KnownValues>>>,
}

/// A result in the two forms that it takes. `None` is the form before it.
pub(crate) struct MaskedResult {
    pub(crate) shown: Option<Value>,
    /// What is kept from the ledger alone is masked too.
    pub(crate) recorded: Option<Value>,
}

impl Masking {
    pub(crate) fn new(
        keyring: &Arc<Keyring>,
        root: Uuid,
        vault: Arc<Vault>,
        source: ValueSource,
    ) -> Self {
        let (keyring, notes) = (keyring.clone(), Arc::default());
        Self { keyring, root, vault, is_fresh: false, source, restored: None, notes }
    }

    /// For the result of a call that was given `restored`.
    pub(crate) fn after(self, restored: &Originals) -> Self {
        let values = restored.iter().map(|(_, it)| it).filter(|it| it.text.len() >= MIN_ECHO_BYTES);
        *self.notes.lock() = MaskNotes::default();
        Self { restored: KnownValues::new(values).map(Arc::new), ..self }
    }

    pub(crate) fn refresh(&mut self, vault: Arc<Vault>) {
        (self.vault, self.is_fresh) = (vault, true);
    }

    /// What a step has to find unchanged.
    pub(crate) fn claim(&self) -> Option<MaskTally> {
        (!self.is_fresh).then_some(self.vault.tally)
    }

    pub(crate) fn note_plain_mask(&self) {
        self.notes.lock().shown_plain = true;
    }

    /// `redactor`, with stand-ins that are kept for restoring. What a model says has no source.
    pub(crate) fn showing(&self, redactor: &Redactor) -> Redactor {
        self.naming(redactor, Purpose::Show { has_source: !self.source.is_model() })
    }

    /// `redactor`, with stand-ins that only the ledger gets.
    pub(crate) fn recording(&self, redactor: &Redactor) -> Redactor {
        self.naming(redactor, Purpose::Record)
    }

    fn naming(&self, redactor: &Redactor, purpose: Purpose) -> Redactor {
        let known = [&self.vault.followed, &self.restored].into_iter().flatten().cloned();
        redactor.clone().knowing(known).naming(Arc::new(MaskNamer(self.clone(), purpose)))
    }

    /// Masks what comes from the call's source. If that brings new values, `mask` is called again,
    /// for the places where they stand with no label.
    pub(crate) fn show(&self, redactor: &Redactor, mut mask: impl FnMut(&Redactor)) {
        let redactor = self.naming(redactor, Purpose::Show { has_source: true });
        mask(&redactor);
        let notes = self.notes.lock();
        let followed = notes.added.values().filter(|it| it.is_followed).map(|it| &it.original);
        let known = KnownValues::new(followed);
        drop(notes);
        if let Some(known) = known {
            mask(&redactor.knowing([Arc::new(known)]));
        }
    }

    /// `value` for the ledger, if that differs.
    pub(crate) fn for_ledger(&self, active: &ActivePolicy, value: &Value) -> Option<Value> {
        let recording = self.recording(&active.redactor);
        recording.finds_in_json(value).then(|| {
            let mut masked = value.clone();
            self.record(&recording, &mut masked);
            masked
        })
    }

    /// Masks `value` with a [`Self::recording`] redactor, and then wherever a new value has no label.
    pub(crate) fn record(&self, recording: &Redactor, value: &mut Value) -> bool {
        let is_changed = recording.mask_json(value);
        let known = {
            let MaskNotes { new_in_ledger, known_in_ledger, .. } = &mut *self.notes.lock();
            known_in_ledger
                .get_or_insert_with(|| KnownValues::new(&*new_in_ledger).map(Arc::new))
                .clone()
        };
        known.is_some_and(|it| recording.clone().knowing([it]).mask_json(value)) | is_changed
    }

    /// Masks the members of `payload`, whose names are Doorward's own. `reader` is for whom.
    pub(crate) fn result(
        &self,
        active: &ActivePolicy,
        reader: &Redactor,
        payload: &Value,
    ) -> MaskedResult {
        let finds = |redactor: &Redactor, payload: &Value| {
            payload.as_object().into_iter().flatten().any(|(_, it)| redactor.finds_in_json(it))
        };
        let mask = |redactor: &Redactor, payload: &mut Value| {
            let members = payload.as_object_mut().into_iter().flatten();
            members.for_each(|(_, it)| _ = redactor.mask_json(it));
        };
        // The model door has shown its answer already, and all that is left is to record it.
        let (shown, rest) = if self.source.is_model() {
            (None, self.recording(&active.redactor))
        } else {
            let shown = finds(&self.showing(reader), payload).then(|| {
                let mut shown = payload.clone();
                self.show(reader, |redactor| mask(redactor, &mut shown));
                shown
            });
            (shown, self.recording(&active.redactor).beyond(reader))
        };
        let so_far = shown.as_ref().unwrap_or(payload);
        let recorded = finds(&rest, so_far).then(|| {
            let mut recorded = so_far.clone();
            mask(&rest, &mut recorded);
            recorded
        });
        MaskedResult { shown, recorded }
    }

    /// What may be restored toward the call's own source, with what has been named so far.
    pub(crate) fn originals(&self) -> Originals {
        let (notes, mut originals) = (self.notes.lock(), self.vault.originals_for(&self.source));
        let added = notes.added.values().filter(|value| value.may_go_to(&self.source));
        originals.extend(added.map(|value| (value.stand_in, value.original.clone())));
        originals
    }

    pub(super) fn note_masked(&self, original: &Original) {
        self.notes.lock().masked.insert(plain_spelling(&original.text));
    }

    pub(crate) fn lookup(&self, salt: impl FnOnce() -> String) -> Option<Lookup> {
        Lookup::of(&self.keyring, salt, self.notes.lock().masked.iter())
    }

    pub(crate) fn deposit(&self) -> Deposit {
        let notes = self.notes.lock();
        let seal = || {
            let values: Vec<_> = notes.added.values().collect();
            self.keyring.seal(&MaskPage::seal_name(self.root), &values)
        };
        Deposit {
            values: (!notes.added.is_empty()).then(seal),
            stand_ins: notes.added.keys().copied().collect(),
            bytes: notes.added_bytes,
            shown_plain: notes.shown_plain && !self.vault.tally.shown_plain,
        }
    }

    fn stand_in(&self, original: &Original) -> StandIn {
        let parts: [&[u8]; 3] =
            [self.root.as_bytes(), &[original.is_number.into()], original.text.as_bytes()];
        let [a, b, c, d, ..] = self.keyring.tag("stand-in", &parts);
        StandIn(u32::from_be_bytes([a, b, c, d]))
    }

    /// `None` if there is no room for the value, or another has its digits.
    fn keep(&self, original: Original, source: Option<&ValueSource>) -> Option<StandIn> {
        let (stand_in, mut notes) = (self.stand_in(&original), self.notes.lock());
        let kept = self.vault.values.get(&stand_in).map(|it| &**it);
        let earlier = notes.added.get(&stand_in).or(kept);
        if let Some(earlier) = earlier {
            if !earlier.original.is_same_value(&original) {
                return None;
            } else if source.is_none_or(|source| earlier.sources.contains(source)) {
                return Some(stand_in);
            }
        }
        let (tally, bytes) = (&self.vault.tally, original.text.len());
        if bytes > MAX_VALUE_BYTES
            || tally.values + notes.added.len() >= MAX_VALUES
            || tally.bytes + notes.added_bytes + bytes > MAX_BYTES
        {
            return earlier.map(|_| stand_in);
        }
        let is_followed = is_worth_following(&original);
        let sources = source.into_iter().cloned().collect();
        notes.added_bytes += bytes;
        notes.added.insert(stand_in, KeptValue { stand_in, original, sources, is_followed });
        Some(stand_in)
    }
}

/// Personal data that a detector finds by its form needs no following.
fn is_worth_following(original: &Original) -> bool {
    original.is_distinctive()
        && (original.reach == Reach::Source || !original.is_plainly_personal())
}

#[derive(Clone, Copy)]
enum Purpose {
    Show { has_source: bool },
    Record,
}

struct MaskNamer(Masking, Purpose);

impl Namer for MaskNamer {
    fn name(&self, original: Original) -> Option<StandIn> {
        let Self(masking, purpose) = self;
        masking.note_masked(&original);
        match *purpose {
            Purpose::Show { has_source } => {
                masking.keep(original, has_source.then_some(&masking.source))
            }
            Purpose::Record => {
                let (stand_in, mut notes) = (masking.stand_in(&original), masking.notes.lock());
                if notes.in_ledger.len() < MAX_LEDGER_STAND_INS
                    && notes.in_ledger.insert(stand_in)
                    && !masking.vault.values.contains_key(&stand_in)
                    && is_worth_following(&original)
                {
                    notes.new_in_ledger.push(original);
                    notes.known_in_ledger = None;
                }
                notes.in_ledger.contains(&stand_in).then_some(stand_in)
            }
        }
    }

    fn note_plain_mask(&self) {
        if matches!(self.1, Purpose::Show { .. }) {
            self.0.note_plain_mask();
        }
    }
}
