//! The whole product, through the binary, as its users meet it. One test binary keeps builds short.

mod gate;
mod harness;
mod makerchecker;
