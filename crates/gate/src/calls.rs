//! Calls: the verdict on each, and its result.

pub(crate) mod activity;
pub(crate) mod allowed;
pub(crate) mod check;
pub(crate) mod decision;
pub(crate) mod filing;
pub(crate) mod findings;
pub(crate) mod idempotency;
pub(crate) mod inspect;
pub(crate) mod results;
pub(crate) mod sent;
pub(crate) mod settle;

use std::sync::Arc;

use uuid::Uuid;

use self::allowed::AllowedCall;
use self::sent::KnownPartsCache;
use crate::database::Database;
use crate::masks::masking::Masking;
use crate::masks::source::ValueSource;
use crate::masks::vault::Vaults;
use crate::{Policies, Run};

/// Judges calls, and records their results.
pub struct Calls {
    db: Arc<Database>,
    policies: Arc<Policies>,
    pub(crate) vaults: Vaults,
    /// Recently allowed checks by id, which saves most results a read.
    allowed: quick_cache::sync::Cache<Uuid, Arc<AllowedCall>>,
    known_parts: KnownPartsCache,
}

impl Calls {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>) -> Self {
        Self {
            db: db.clone(),
            policies: policies.clone(),
            vaults: Vaults::new(db),
            allowed: quick_cache::sync::Cache::new(4096),
            known_parts: KnownPartsCache::new(),
        }
    }

    /// The masks of a call in `run` whose other side is `source`.
    pub(crate) fn masking(&self, run: &Run, source: ValueSource) -> Masking {
        let root = run.opening.root();
        Masking::new(&self.db.keyring, root, self.vaults.last_seen(root), source)
    }
}
