//! Test data that others published, which is kept beside the repository in `../shared/data`.

use std::io::Write;
use std::path::{Path, PathBuf};

/// The file or folder `name`. If it is absent, the test is told to skip, or fails where
/// `DOORWARD_TEST_REQUIRE_DATA` is set.
#[track_caller]
pub fn find(name: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(name);
    if path.exists() {
        return Some(path);
    }
    let absent = format!("../shared/data/{name} is absent");
    assert!(std::env::var_os("DOORWARD_TEST_REQUIRE_DATA").is_none(), "{absent}");
    // The test runner hides what a passing test prints with `eprintln!`.
    writeln!(std::io::stderr(), "skipped: {absent}").expect("standard error is open");
    None
}
