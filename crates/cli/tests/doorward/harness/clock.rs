//! Moving the clock of a site's processes, with libfaketime.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::Site;

const FILE: &str = "clock";

impl Site {
    /// Sets the clock this many seconds from the true one. Only processes that start after the
    /// first call follow it. On PostgreSQL, a node stops writing past 30 seconds.
    pub fn set_clock(&self, offset: i64) {
        self.write("clock.new", format!("{offset:+}"));
        fs::rename(self.path("clock.new"), self.path(FILE)).expect("a scratch file");
    }

    pub(super) fn follow_clock(&self, command: &mut Command) {
        if self.path(FILE).exists() {
            fake_clock(command).env("FAKETIME_TIMESTAMP_FILE", self.path(FILE));
        }
    }
}

/// Runs `command` by a clock of its own, this many seconds from the true one.
pub fn with_clock(command: &mut Command, offset: i64) -> &mut Command {
    fake_clock(command).env("FAKETIME", format!("{offset:+}"))
}

fn fake_clock(command: &mut Command) -> &mut Command {
    let folders = fs::read_dir("/usr/lib").expect("a folder").flatten();
    let mut places = folders.map(|folder| folder.path().join("faketime/libfaketimeMT.so.1"));
    let library: PathBuf = places.find(|path| path.exists()).expect("libfaketime is installed");
    command
        .env("LD_PRELOAD", library)
        .envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")])
}
