//! A second wall behind the mounts, and the only one around Unix sockets in bound folders.

use std::fs::File;
use std::io::Result;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::sys;

/// The first version that governs Unix sockets with a path.
pub const WITH_SOCKETS: u32 = 9;

const EXECUTE: u64 = 1;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_FOLDER: u64 = 1 << 3;
const TRUNCATE: u64 = 1 << 14;
const CONTROL_DEVICE: u64 = 1 << 15;
/// Granted nowhere, which leaves only the sockets that were made inside.
const REACH_SOCKET: u64 = 1 << 16;
const WRITE: u64 = WRITE_FILE | TRUNCATE | CONTROL_DEVICE;
const ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;
const O_PATH: i32 = 0o10_000_000;

/// Confines this process and its children, and gives the version that was applied, or 0.
pub fn apply<'a>(writable: impl Iterator<Item = &'a Path>) -> Result<u32> {
    let version = sys::landlock_version().min(WITH_SOCKETS);
    let rights = match version {
        // The first version forbids moving a file to another folder, which ordinary programs do.
        0 | 1 => return Ok(0),
        2 => 14,
        3 | 4 => 15,
        5..WITH_SOCKETS => 16,
        _ => 17,
    };
    let known = (1 << rights) - 1;
    let scopes = if version >= 6 { ABSTRACT_SOCKETS_AND_SIGNALS } else { 0 };
    let ruleset = sys::landlock_ruleset(known, scopes)?;
    let fixed = [("/", EXECUTE | READ_FILE | READ_FOLDER), ("/dev", WRITE)];
    let fixed = fixed.map(|(path, access)| (Path::new(path), access));
    for (path, access) in writable.map(|path| (path, !REACH_SOCKET)).chain(fixed) {
        let place = File::options().read(true).custom_flags(O_PATH).open(path)?;
        let fitting = if place.metadata()?.is_dir() { known } else { known & WRITE };
        sys::landlock_allow(&ruleset, place.as_fd(), access & fitting)?;
    }
    // For `/dev/stdout` and the like. A pipe takes no rule, and needs none.
    let _ = sys::landlock_allow(&ruleset, std::io::stdin().as_fd(), READ_FILE);
    let _ = sys::landlock_allow(&ruleset, std::io::stdout().as_fd(), WRITE & known);
    let _ = sys::landlock_allow(&ruleset, std::io::stderr().as_fd(), WRITE & known);
    sys::landlock_enforce(&ruleset)?;
    Ok(version)
}
