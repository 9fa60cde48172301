//! The database: typed state, and the one writer.

pub(crate) mod head;
pub(crate) mod sequencer;
pub(crate) mod state;
pub(crate) mod transaction;
