//! Stand-ins: naming what is masked, keeping it for a run tree, and restoring it toward its source.
//!
//! A stand-in's digits are a keyed digest of the tree's root and the value, so every node gives the
//! same ones with no look-up. What restoring needs is sealed in the state, in the transaction that
//! records the result, and goes when the tree closes or that event is erased.

pub(crate) mod lookup;
pub(crate) mod masking;
pub(crate) mod restoration;
pub(crate) mod source;
pub(crate) mod stored;
pub(crate) mod vault;
