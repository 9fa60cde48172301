//! Names from outside, which end up in events and in keys of the state.

use crate::{Error, Result};

const MAX_BYTES: usize = 256;

/// Refuses a name that is blank, long, or could disguise itself. `what` starts the message.
pub fn check(what: &str, name: &str) -> Result<()> {
    let fault = if name.trim().is_empty() {
        "is blank"
    } else if name.len() > MAX_BYTES {
        "is longer than 256 bytes"
    } else if name.contains(char::is_control) {
        "holds a control character"
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("{what} {fault}")))
}
