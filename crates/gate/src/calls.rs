//! Calls: the verdict on each, and its result.

pub(crate) mod activity;
pub(crate) mod check;
pub(crate) mod decision;
pub(crate) mod filing;
pub(crate) mod idempotency;
pub(crate) mod inspect;
pub(crate) mod results;
pub(crate) mod settle;
