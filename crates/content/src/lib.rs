//! Patterns, and the redactor that masks them in text, in JSON and in streams.

mod builtin;
mod embedded;
mod json;
mod leads;
mod matcher;
mod pattern;
mod redactor;
mod sieve;
mod spans;
mod step;
mod stream;
mod target;
#[cfg(test)]
mod tests;

pub use pattern::{Pattern, PatternError};
pub use redactor::Redactor;
pub use sieve::Sieve;
pub use stream::Stream;

/// What stands in the place of masked text.
pub const MASK: &str = "[REDACTED]";
