//! Damage that has been found. It stays known until a verification of everything passes.
//!
//! It is noted in the data folder, which the database's owner cannot reach. A sealed copy in the
//! state tells the other nodes.

use std::path::PathBuf;

use doorward_ledger::Damage;
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::database::state::Slot;
use crate::database::transaction::Transaction;
use crate::{Error, Reader, Result, Sealed, files};

/// The last word on whether the record is damaged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DamageNote {
    /// Rises with each change. Of two notes, the higher holds.
    revision: u64,
    pub damage: Option<Damage>,
}

impl DamageNote {
    fn slot() -> Slot<Sealed> {
        Slot::new("damage")
    }

    fn rank(&self) -> (u64, bool) {
        (self.revision, self.damage.is_some())
    }
}

impl Reader {
    /// What this node knows, without asking the database.
    pub fn known_damage(&self) -> Option<Damage> {
        self.own_note().damage
    }

    /// What this node or any other knows. This node remembers it.
    pub fn damage_note(&self) -> DamageNote {
        if let Ok(Some(shared)) = self.shared_note() {
            self.keep_note(shared);
        }
        self.own_note()
    }

    /// Remembers the damage, if that is what `error` is.
    pub fn note_damage(&self, error: &Error) {
        let Error::Damaged(damage) = error else { return };
        let known = self.own_note();
        if known.damage.is_none() {
            tracing::error!(%damage, "the ledger is damaged; run `doorward audit verify`");
            let revision = self.damage_note().revision + 1;
            self.keep_note(DamageNote { revision, damage: Some(damage.clone()) });
        }
    }

    /// For an item of a list, so that damage to one does not hide the others.
    pub fn unless_damaged<T>(&self, item: Result<T>) -> Result<Option<T>> {
        match item.inspect_err(|error| self.note_damage(error)) {
            Err(Error::Damaged(_)) => Ok(None),
            item => item.map(Some),
        }
    }

    /// Everything has passed a verification that began when `before` was the last word.
    pub fn clear_damage(&self, before: &DamageNote) {
        if before.damage.is_some() {
            self.keep_note(DamageNote { revision: before.revision + 1, damage: None });
        }
    }

    fn note_file(&self) -> PathBuf {
        self.installation.folder.join("damage.json")
    }

    fn own_note(&self) -> DamageNote {
        let text = files::read_text(self.note_file()).unwrap_or_default();
        let filed = serde_json::from_str(&text).unwrap_or_default();
        std::cmp::max_by_key(self.damage.lock().clone(), filed, DamageNote::rank)
    }

    fn keep_note(&self, note: DamageNote) {
        if note.rank() <= self.own_note().rank() {
            return;
        }
        let mut kept = self.damage.lock();
        if note.rank() > kept.rank() {
            let text = serde_json::to_vec(&note).expect("a note has only text keys");
            if let Err(error) = files::replace(&self.note_file(), &text) {
                tracing::warn!(%error, "cannot note in the data folder whether the ledger is damaged");
            }
            *kept = note;
        }
    }

    fn shared_note(&self) -> Result<Option<DamageNote>> {
        let slot = DamageNote::slot();
        let sealed = self.store.with(|connection| slot.read(connection))?;
        let both = self.keyring().zip(sealed);
        both.map(|(keyring, sealed)| keyring.unseal(slot.key(), &sealed)).transpose()
    }
}

/// Takes up what other nodes know of damage, and tells them what this one knows.
pub(crate) async fn share(db: &Database) -> Result<()> {
    let news = db.with_reader(|reader| {
        let shared = reader.shared_note()?.unwrap_or_default();
        reader.keep_note(shared.clone());
        Ok(Some(reader.own_note()).filter(|own| own.rank() > shared.rank()))
    });
    let Some(note) = news.await? else { return Ok(()) };
    // If this overwrites a newer note, the node that wrote that one writes it again.
    let tell = move |transaction: &mut Transaction| {
        let slot = DamageNote::slot();
        transaction.put(&slot, transaction.keyring.seal(slot.key(), &note));
        Ok(())
    };
    db.sequencer.control(tell).await
}
