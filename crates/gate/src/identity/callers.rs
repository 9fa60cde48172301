//! Finding the caller behind a key or a run token.

use std::sync::Arc;

use doorward_ledger::Hash;
use uuid::Uuid;

use super::caller::{Caller, require_live};
use super::keys::Key;
use crate::database::Database;
use crate::runs::RUN_TOKEN_PREFIX;
use crate::{Error, Policies, Result, Runs, task};

/// Knows callers by their keys and run tokens.
pub struct Callers {
    db: Arc<Database>,
    policies: Arc<Policies>,
    runs: Arc<Runs>,
    /// By the hash of their token. A cached caller's key may have been revoked since.
    cache: quick_cache::sync::Cache<Hash, Arc<Caller>>,
}

impl Callers {
    pub(crate) fn new(db: &Arc<Database>, policies: &Arc<Policies>, runs: &Arc<Runs>) -> Self {
        Self {
            db: db.clone(),
            policies: policies.clone(),
            runs: runs.clone(),
            cache: quick_cache::sync::Cache::new(10_000),
        }
    }

    /// The caller behind a key or a run token, as of now.
    pub async fn authenticate(&self, token: &str) -> Result<Arc<Caller>> {
        let caller = self.identify(token).await?;
        self.confirm_live(&caller).await?;
        Ok(caller)
    }

    /// Fails if the key behind the caller has been revoked, or their sign-in no longer counts.
    pub async fn confirm_live(&self, caller: &Caller) -> Result<()> {
        // Or a known key would wait in line behind wrong ones.
        task::act_for(caller.party());
        if caller.has_login() {
            caller.require_trusted(&*self.policies.active().await?, &self.db.clock)?;
        }
        let key = caller.key_slot();
        self.db.read(move |connection| require_live(connection, key.as_ref())).await
    }

    /// As [`Self::authenticate`], but the key may have been revoked. Only for opening and closing
    /// runs, checks and results: those steps test the key themselves, and so save a read.
    pub async fn identify(&self, token: &str) -> Result<Arc<Caller>> {
        let caller = self.look_up(token).await?;
        // A refusal must not rest on a policy that is out of date.
        if caller.has_login()
            && caller.require_trusted(&*self.policies.known().await?, &self.db.clock).is_err()
        {
            caller.require_trusted(&*self.policies.active().await?, &self.db.clock)?;
        }
        Ok(caller)
    }

    async fn look_up(&self, token: &str) -> Result<Arc<Caller>> {
        let hash = Hash::of(&[token.as_bytes()]);
        if let Some(caller) = self.cache.get(&hash) {
            return Ok(caller);
        }
        let caller = Arc::new(match token.strip_prefix(RUN_TOKEN_PREFIX) {
            Some(digits) => {
                let id = digits.get(..32).and_then(|id| Uuid::try_parse(id).ok());
                // Comparing hashes keeps the time from telling how much of a guess was right.
                let id = id.filter(|&id| Hash::of(&[self.runs.token(id).as_bytes()]) == hash);
                let run = self
                    .runs
                    .load(id.ok_or(Error::Unauthenticated)?)
                    .await?
                    .ok_or(Error::Unauthenticated)?;
                run.caller()
            }
            None => {
                Caller::of_key(self.db.read(move |connection| Key::find(connection, hash)).await?)
            }
        });
        self.cache.insert(hash, caller.clone());
        Ok(caller)
    }
}
