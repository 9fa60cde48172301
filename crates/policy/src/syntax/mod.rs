//! A policy's files as text and as YAML, and the mistakes that point into them.

pub(crate) mod mistake;
pub(crate) mod source;
pub(crate) mod yaml;
