//! Who is calling.

pub(crate) mod caller;
pub(crate) mod callers;
pub(crate) mod keys;
pub(crate) mod login;
pub(crate) mod sessions;
