//! Who is calling.

pub(crate) mod caller;
pub(crate) mod keys;
pub(crate) mod sessions;
