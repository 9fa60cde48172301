//! The whole product, through the binary, as its users meet it. One test binary keeps builds short.

mod approvals;
mod claims;
mod commands;
mod content;
mod evidence;
mod gate;
mod harness;
mod hooks;
mod ledger;
mod makerchecker;
mod model;
mod notifications;
mod operation;
mod provider;
