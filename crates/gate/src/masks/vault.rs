//! A run tree's masked values, as this node last read them.

use std::sync::Arc;

use doorward_content::{KnownValues, Original, Originals, StandIn};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::source::ValueSource;
use super::stored::{MaskPage, MaskTally};
use crate::Result;
use crate::database::{Database, state};

const CACHE_BYTES: u64 = 64 << 20;
/// About what a value takes in memory besides its text.
const BYTES_PER_VALUE: usize = 300;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeptValue {
    pub(super) stand_in: StandIn,
    pub(super) original: Original,
    pub(super) sources: Vec<ValueSource>,
    /// Whether it is masked wherever it turns up in the tree, even without the label that it had.
    pub(super) is_followed: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Vault {
    pub(super) tally: MaskTally,
    pub(super) values: HashMap<StandIn, Arc<KeptValue>>,
    pub(super) followed: Option<Arc<KnownValues>>,
}

impl KeptValue {
    pub(super) fn may_go_to(&self, destination: &ValueSource) -> bool {
        self.sources.iter().any(|source| destination.may_get(source, self.original.reach))
    }
}

impl Vault {
    pub(super) fn originals_for(&self, destination: &ValueSource) -> Originals {
        let allowed = self.values.values().filter(|value| value.may_go_to(destination));
        allowed.map(|value| (value.stand_in, value.original.clone())).collect()
    }

    fn add(&mut self, values: Vec<KeptValue>) {
        let follows_more = values.iter().any(|value| value.is_followed);
        for value in values {
            match self.values.get_mut(&value.stand_in) {
                None => _ = self.values.insert(value.stand_in, Arc::new(value)),
                Some(kept) if kept.original.is_same_value(&value.original) => {
                    let kept = Arc::make_mut(kept);
                    kept.original.reach = kept.original.reach.max(value.original.reach);
                    kept.sources.retain(|source| !value.sources.contains(source));
                    kept.sources.extend(value.sources);
                }
                // Two values that were named side by side got the same digits. Neither is restored.
                Some(kept) => Arc::make_mut(kept).sources.clear(),
            }
        }
        if follows_more {
            let followed = self.values.values().filter(|value| value.is_followed);
            self.followed = KnownValues::new(followed.map(|value| &value.original)).map(Arc::new);
        }
    }
}

#[derive(Clone)]
struct VaultWeight;

impl quick_cache::Weighter<Uuid, Arc<Vault>> for VaultWeight {
    fn weight(&self, _: &Uuid, vault: &Arc<Vault>) -> u64 {
        (vault.tally.bytes + (vault.values.len() + 1) * BYTES_PER_VALUE) as u64
    }
}

/// The vaults of the trees that were last at work on this node.
pub(crate) struct Vaults {
    db: Arc<Database>,
    cache: quick_cache::sync::Cache<Uuid, Arc<Vault>, VaultWeight>,
    empty: Arc<Vault>,
}

impl Vaults {
    pub(crate) fn new(db: &Arc<Database>) -> Self {
        // A small estimate of the count keeps the shards few, so that a full vault fits in one.
        let cache = quick_cache::sync::Cache::with_weighter(128, CACHE_BYTES, VaultWeight);
        Self { db: db.clone(), cache, empty: Arc::default() }
    }

    /// It may be out of date. A step finds that out, with [`MaskTally::changed`].
    pub(crate) fn last_seen(&self, root: Uuid) -> Arc<Vault> {
        self.cache.get(&root).unwrap_or_else(|| self.empty.clone())
    }

    pub(crate) async fn current(&self, root: Uuid) -> Result<Arc<Vault>> {
        let tally = self.db.read(move |connection| MaskTally::slot(root).read(connection)).await?;
        self.catch_up(root, tally.unwrap_or_default()).await
    }

    /// Reads the pages that `tally` has and this node lacks.
    pub(crate) async fn catch_up(&self, root: Uuid, tally: MaskTally) -> Result<Arc<Vault>> {
        let (seen, keyring) = (self.last_seen(root), self.db.keyring.clone());
        let read = self.db.read(move |connection| {
            let goes_on = seen.tally.erasures == tally.erasures && seen.tally.pages <= tally.pages;
            let mut vault = if goes_on { Vault::clone(&seen) } else { Vault::default() };
            let slots = (vault.tally.pages..tally.pages).map(|number| MaskPage::slot(root, number));
            let mut values = Vec::new();
            for page in state::read_all(connection, &slots.collect::<Vec<_>>())? {
                values.extend(keyring.unseal::<Vec<_>>(&MaskPage::seal_name(root), &page.values)?);
            }
            vault.add(values);
            Ok(Arc::new(Vault { tally, ..vault }))
        });
        read.await.inspect(|vault| self.cache.insert(root, vault.clone()))
    }
}
