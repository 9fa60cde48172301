//! The data folder: where an installation keeps what must stay outside its database.

pub(crate) mod keyring;
pub(crate) mod own_files;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use doorward_ledger::{Checkpoint, VerifierKey};
use doorward_store::Location;

use crate::{Error, Result};

/// Where an installation's parts are.
#[derive(Clone)]
pub struct Installation {
    pub(crate) folder: PathBuf,
    pub(crate) database: Location,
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

    pub(crate) fn signing_key_file(&self) -> PathBuf {
        self.signing_key.clone().unwrap_or_else(|| self.folder.join("signing.key"))
    }

    pub(crate) fn checkpoint_file(&self) -> PathBuf {
        self.folder.join("checkpoint")
    }

    pub(crate) fn read_checkpoint(&self) -> Result<Option<Checkpoint>> {
        read_checkpoint(&self.checkpoint_file())
    }

    pub(crate) fn write_checkpoint(
        &self,
        checkpoint: &Checkpoint,
        keys: &[VerifierKey],
    ) -> Result<()> {
        replace(&self.checkpoint_file(), checkpoint.note.to_string().as_bytes())?;
        let file = self.folder.join("log.vkey");
        let newest = keys.last().map(|key| format!("{key}\n"));
        match newest.filter(|key| fs::read_to_string(&file).ok().as_ref() != Some(key)) {
            Some(key) => replace(&file, key.as_bytes()),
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

/// A file that a person may have saved, such as a policy, a key or a secret.
pub fn read_text(file: impl AsRef<Path>) -> io::Result<String> {
    text_of(File::open(file)?, doorward_policy::MAX_FILE_BYTES)
}

/// All of `input`, without a byte-order mark. Past `limit` bytes it is refused, and never cut.
pub fn text_of(input: impl Read, limit: usize) -> io::Result<String> {
    let (mut bytes, refusal) = (Vec::new(), |why| io::Error::new(ErrorKind::InvalidData, why));
    if input.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(refusal(format!("it is larger than {} MiB", limit >> 20)));
    }
    let text = str::from_utf8(&bytes).map_err(|_| refusal("it is not saved as UTF-8".into()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Makes `folder` if it is absent, and leaves it to its owner alone. One that already holds
/// something keeps its mode, since it may be as public as `/tmp`; each file is private anyway.
pub fn create_private(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::at(folder))?;
    #[cfg(unix)]
    if fs::read_dir(folder).map_err(Error::at(folder))?.next().is_none() {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        fs::set_permissions(folder, private).map_err(Error::at(folder))?;
    }
    Ok(())
}

/// Replaces `file` with one that only its owner can read. A crash leaves the old one or the new.
pub fn replace(file: &Path, contents: &[u8]) -> Result<()> {
    write(file, contents, |draft| draft.persist(file).map(drop).map_err(|failure| failure.error))
}

/// As [`replace`], but a file that is already there wins.
pub fn create(file: &Path, contents: &[u8]) -> Result<()> {
    write(file, contents, |draft| match draft.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    })
}

fn write(
    file: &Path,
    contents: &[u8],
    place: impl FnOnce(tempfile::NamedTempFile) -> io::Result<()>,
) -> Result<()> {
    let write = || {
        let file = std::path::absolute(file)?;
        let folder = file.parent().unwrap_or(&file);
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        place(draft)?;
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().map_err(Error::at(file))
}
