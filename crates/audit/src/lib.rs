//! Reading and proving the record. A [`Reader`] needs no signing key and writes nothing.

mod backup;

mod export;
mod feed;
mod openings;
mod read_ahead;

mod replay;
mod search;
mod spool;
mod suggest;
mod timeline;
mod verify;
pub(crate) mod walk;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use doorward_store::Store;

pub use self::feed::Progress;
pub use self::replay::{Cause, Change, Example, Replay, Span, Unknown};
pub use self::search::{EventFilter, Events};
pub use self::spool::{Spool, scratch_file};
pub use self::timeline::{Timeline, Tree};
pub(crate) use self::verify::SpotCheck;
pub use self::verify::{Demands, Proven};
pub use self::words::visible;
use crate::installation::keyring::Keyring;
use crate::{Error, Installation, Log, Result};

/// A read-only handle on an installation. Its methods block, and check no permission.
pub struct Reader {
    pub(crate) installation: Installation,
    pub(crate) store: Arc<Store>,
    /// Present where the signing key is at hand, which lets the unsigned tail be checked too.
    pub(crate) keyring: Option<Arc<Keyring>>,
}

impl Reader {
    pub fn open(installation: Installation) -> Result<Self> {
        let mut reader = Self::connect(installation, false)?;
        let file = reader.signing_key_file(Some(&reader.log()?));
        if file.exists() || reader.installation.signing_key.is_some() {
            reader.keyring = Some(Arc::new(Keyring::open(&file)?));
        }
        Ok(reader)
    }

    pub(crate) fn connect(installation: Installation, create: bool) -> Result<Self> {
        let store =
            Store::open(installation.database.clone(), create).map_err(|error| {
                match error.into() {
                    Error::Invalid(why) => {
                        Error::Invalid(format!("{}: {why}", installation.database))
                    }
                    Error::Unavailable(why) => {
                        Error::Unavailable(format!("{}: {why}", installation.database))
                    }
                    other => other,
                }
            })?;
        Ok(Self { installation, store: Arc::new(store), keyring: None })
    }

    /// The key file that was named, or else the folder's, or else the one that `log` began with.
    pub(crate) fn signing_key_file(&self, log: Option<&Log>) -> PathBuf {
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

    pub fn log(&self) -> Result<Log> {
        self.store.with(Log::read)
    }

    /// How many events the log has.
    pub fn size(&self) -> Result<u64> {
        Ok(self.store.with(|connection| connection.head())?.size)
    }
}
