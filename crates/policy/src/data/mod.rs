//! Exact numbers, names, paths and free text. Nothing here knows of a policy.

pub(crate) mod index;
pub(crate) mod lenient;
pub(crate) mod name;
pub(crate) mod number;
pub(crate) mod path;
pub(crate) mod text;
