//! What each release stored opens whole: its record reads the same, and its state still binds.

mod fixture;
mod record;
mod state;
