//! Doorward's policy language. Loads a policy and judges calls, with no I/O and no clock.

mod call;
pub mod content;
pub mod json;
mod verdict;

pub use call::{Call, History, Kind, Person, Run};
pub use verdict::{Approvers, Layer, Objection, Requirement, Verdict};
