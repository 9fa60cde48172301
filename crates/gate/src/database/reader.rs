//! Reading an installation, which needs no signing key.

use std::path::PathBuf;
use std::sync::Arc;

use doorward_store::Store;

use crate::{Installation, Keyring, LogIdentity, Result};

/// A read-only handle on an installation. Its methods block, and check no permission.
pub struct Reader {
    pub installation: Installation,
    pub store: Arc<Store>,
    /// Present where the signing key is at hand, which lets the unsigned tail be checked too.
    pub(crate) keyring: Option<Arc<Keyring>>,
}

impl Reader {
    pub fn open(installation: Installation) -> Result<Self> {
        let mut reader = Self::on(installation.open_store(false)?, installation);
        let file = reader.signing_key_file(Some(&reader.log()?));
        if file.exists() || reader.installation.signing_key.is_some() {
            reader.keyring = Some(Arc::new(Keyring::open(&file)?));
        }
        Ok(reader)
    }

    pub(crate) fn on(store: Store, installation: Installation) -> Self {
        Self { installation, store: Arc::new(store), keyring: None }
    }

    /// The key file that was named, or else the folder's, or else the one that `log` began with.
    pub(crate) fn signing_key_file(&self, log: Option<&LogIdentity>) -> PathBuf {
        let file = self.installation.signing_key_file();
        match log {
            Some(log)
                if self.installation.signing_key.is_none()
                    && !file.exists()
                    && log.key_file.exists() =>
            {
                log.key_file.clone()
            }
            _ => file,
        }
    }

    pub fn log(&self) -> Result<LogIdentity> {
        self.store.with(LogIdentity::read)
    }

    /// The installation's secret, if the signing key is at hand.
    pub fn keyring(&self) -> Option<&Keyring> {
        self.keyring.as_deref()
    }

    /// How many events the log has.
    pub fn size(&self) -> Result<u64> {
        Ok(self.store.with(|connection| connection.head())?.size)
    }
}
