//! The disk under an embedded database, shared out by caller, with room kept for people's acts.
//!
//! Agents' steps stop before the disk is full. In case something else fills it, a file holds some
//! room in reserve, and is removed when that is needed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use chrono::NaiveDate;
use doorward_store::Location;
use foldhash::HashMap;
use fs4::FileExt;

use crate::shares::fair_part;
use crate::{Installation, Party};

/// Enough to empty the write-ahead log, and to erase the largest payload. Less on a small disk.
const KEPT_FOR_PEOPLE: u64 = 64 << 20;
/// The reserve is this many times smaller.
const KEPT_TO_RESERVE: u64 = 8;

pub(crate) struct Disk {
    /// `None` where the database is on another machine.
    reserve_file: Option<PathBuf>,
    /// The bytes that agents' steps may still take, together.
    room: usize,
    day: NaiveDate,
    /// What each party has added to the log on that day.
    written: HashMap<Party, usize>,
}

impl Disk {
    pub(crate) fn under(installation: &Installation) -> Self {
        let is_embedded = matches!(installation.database, Location::Sqlite(_));
        let reserve_file = is_embedded.then(|| installation.folder.join("reserve"));
        let (day, written) = Default::default();
        Self { reserve_file, room: usize::MAX / 2, day, written }
    }

    /// Finds out how much is free, and gives up the reserve if that is too little.
    pub(crate) fn measure(&mut self) {
        let Some((file, free, kept)) = self.figures() else { return };
        if free < kept / KEPT_TO_RESERVE {
            let _ = fs::remove_file(file);
        }
        self.room = free.saturating_sub(kept).try_into().unwrap_or(usize::MAX / 2);
    }

    /// Makes the reserve, if it is absent and there is room to spare.
    pub(crate) fn keep_reserve(&self) -> io::Result<()> {
        let figures =
            self.figures().filter(|(file, free, kept)| *free > 2 * kept && !file.exists());
        let Some((file, _, kept)) = figures else { return Ok(()) };
        let mut private = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
        private.create(true).append(true).open(file)?.allocate(kept / KEPT_TO_RESERVE)
    }

    /// The reserve's file, the bytes that are free, and how many of those are kept for people.
    fn figures(&self) -> Option<(&Path, u64, u64)> {
        let file = self.reserve_file.as_deref()?;
        // Some network and container file systems give no figures.
        let disk = fs4::statvfs(file.parent()?).ok().filter(|disk| disk.total_space() > 0)?;
        Some((file, disk.available_space(), KEPT_FOR_PEOPLE.min(disk.total_space() / 4)))
    }

    pub(super) fn is_full(&self) -> bool {
        self.room == 0
    }

    /// Whether `bytes` more are within the party's share of what was free today.
    pub(super) fn has_room(&mut self, party: Party, bytes: usize, today: NaiveDate) -> bool {
        if std::mem::replace(&mut self.day, today) != today {
            self.written.clear();
        }
        let written = self.written.get(&party).copied().unwrap_or(0);
        // They are written twice: to the write-ahead log, and then to the database.
        written + 2 * bytes < fair_part(self.room + written)
    }

    pub(super) fn charge(&mut self, party: Party, bytes: usize) {
        if self.reserve_file.is_some() {
            *self.written.entry(party).or_default() += bytes;
        }
    }
}
