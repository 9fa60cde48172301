//! Copies the write-ahead log into the database file on a thread of its own.
//!
//! The writer still does this whenever the log is full, so nothing depends on the thread. It then
//! finds little left to copy, and calls are not held up for long.

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};

use super::Sqlite;
use crate::Connection;

const BYTES_BETWEEN_COPIES: usize = 2 << 20;
/// Readers that overlap never let the log start again. At twice its usual length, it is made to.
const OVERGROWN_PAGES: i64 = 8000;

pub(super) struct WalCopier {
    path: PathBuf,
    written: usize,
    /// Started when first needed. It ends when this is dropped.
    thread: Option<SyncSender<()>>,
}

impl WalCopier {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, written: 0, thread: None }
    }

    /// Counts the `bytes` of a commit.
    pub(super) fn follow(&mut self, bytes: usize) {
        self.written += bytes.max(512);
        if self.written >= BYTES_BETWEEN_COPIES {
            self.written = 0;
            let _ = self.thread.get_or_insert_with(|| start(self.path.clone())).try_send(());
        }
    }
}

fn start(path: PathBuf) -> SyncSender<()> {
    let (sender, requests) = mpsc::sync_channel(1);
    let _ = std::thread::Builder::new().name("drain".into()).spawn(move || {
        let Ok(mut sqlite) = Sqlite::open(&path, false) else { return };
        let mut overgrown = OVERGROWN_PAGES;
        for () in requests {
            let copy = "PRAGMA wal_checkpoint(PASSIVE)";
            let pages: i64 = sqlite.database.query_one(copy, [], |row| row.get(1)).unwrap_or(0);
            // Each try holds up calls, and another program's reader may never end.
            overgrown = overgrown.min(pages + OVERGROWN_PAGES);
            if pages > overgrown && !sqlite.consolidate().unwrap_or(false) {
                overgrown = pages + OVERGROWN_PAGES;
            }
        }
    });
    sender
}
