//! Whether other processes are serving the doors from the same data folder.

use std::fs::File;

use anyhow::{Context, Result};
use doorward_gate::Installation;

/// Held for as long as this process serves doors. The system lets go of it if the process dies.
pub struct Presence {
    _lock: File,
    /// Whether another process held one when this one was taken.
    pub has_company: bool,
}

impl Presence {
    pub fn announce(installation: &Installation) -> Result<Self> {
        let path = installation.folder().join("serving.lock");
        let announce = || {
            let lock = File::create(&path)?;
            let has_company = lock.try_lock().is_err();
            lock.unlock().or_else(|error| if has_company { Ok(()) } else { Err(error) })?;
            lock.lock_shared().map(|()| Self { _lock: lock, has_company })
        };
        announce().with_context(|| format!("cannot lock {}", path.display()))
    }
}
