//! The data folder: where an installation keeps what must stay outside its database.

pub mod files;
pub(crate) mod keyring;
pub(crate) mod own_files;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use doorward_ledger::{Checkpoint, VerifierKey};
use doorward_store::{Location, Store};

use crate::{Error, Result};

/// Where an installation's parts are.
#[derive(Clone)]
pub struct Installation {
    pub(crate) folder: PathBuf,
    pub database: Location,
    pub(crate) signing_key: Option<PathBuf>,
}

impl Installation {
    /// Everything in one folder, on SQLite.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { database: Location::Sqlite(folder.join("doorward.db")), folder, signing_key: None }
    }

    /// On PostgreSQL. `folder` is given the database's address, without its password, and says
    /// where this node keeps its checkpoint.
    pub fn on_postgres(url: &str, folder: impl FnOnce(&str) -> PathBuf) -> Result<Self> {
        let database = Location::postgres(url)?;
        Ok(Self { folder: folder(&database.to_string()), database, signing_key: None })
    }

    /// Keeps the signing key in `file` instead of in the folder.
    #[must_use]
    pub fn with_signing_key(self, file: Option<PathBuf>) -> Self {
        Self { signing_key: file, ..self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// With `create`, an absent database is made and an older one migrated.
    pub fn open_store(&self, create: bool) -> Result<Store> {
        Store::open(self.database.clone(), create).map_err(|error| match error.into() {
            Error::Invalid(why) => Error::Invalid(format!("{}: {why}", self.database)),
            Error::Unavailable(why) => Error::Unavailable(format!("{}: {why}", self.database)),
            other => other,
        })
    }

    pub(crate) fn signing_key_file(&self) -> PathBuf {
        self.signing_key.clone().unwrap_or_else(|| self.folder.join("signing.key"))
    }

    pub(crate) fn checkpoint_file(&self) -> PathBuf {
        self.folder.join("checkpoint")
    }

    pub(crate) fn read_checkpoint(&self) -> Result<Option<Checkpoint>> {
        read_checkpoint(&self.checkpoint_file())
    }

    pub fn write_checkpoint(&self, checkpoint: &Checkpoint, keys: &[VerifierKey]) -> Result<()> {
        files::replace(&self.checkpoint_file(), checkpoint.note.to_string().as_bytes())?;
        let file = self.folder.join("log.vkey");
        let newest = keys.last().map(|key| format!("{key}\n"));
        match newest.filter(|key| fs::read_to_string(&file).ok().as_ref() != Some(key)) {
            Some(key) => files::replace(&file, key.as_bytes()),
            None => Ok(()),
        }
    }

    /// Held while the checkpoint is read and replaced, since several processes may share a folder.
    pub(crate) fn lock_checkpoint(&self) -> Result<File> {
        let path = self.folder.join("checkpoint.lock");
        File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(Error::at(&path))
    }
}

/// The checkpoint in `file`, if the file exists.
pub fn read_checkpoint(file: &Path) -> Result<Option<Checkpoint>> {
    let damaged =
        |error: &dyn std::fmt::Display| Error::damaged(format!("{}: {error}", file.display()));
    match fs::read_to_string(file) {
        Ok(text) => text.parse().map(Some).map_err(|error| damaged(&error)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(damaged(&error)),
        Err(error) => Err(Error::at(file)(error)),
    }
}
