//! Doorward's gate: identity, policy, claims, ledger, verdict.
//!
//! [`Gate::check`] is the one function that every way in calls. Whatever it or any other method
//! changes goes through one sequencer, and is durable before the caller hears of it.

mod approvals;
mod audit;
mod calls;
mod database;
mod error;
mod excerpts;
mod gate;
mod heavy;
mod housekeeping;
pub mod http;
mod identity;
pub mod installation;
mod limits;
mod log;
mod mandates;
mod metrics;
mod name;
pub mod oauth;
mod oidc;
mod permits;
mod pins;
mod policies;
mod runs;
mod suspensions;
mod witnesses;

pub use approvals::{ApprovalView, Choice, RequirementView, Status, VoteView};
pub use audit::{
    Cause, Change, Demands, EventFilter, Events, Example, Progress, Proven, Reader, Replay, Span,
    Spool, Timeline, Tree, Unknown, scratch_file, visible,
};
pub use calls::activity::{Activity, Minute};
pub use calls::check::Request;
pub use calls::decision::{Decision, call_id};
pub use calls::inspect::{Content, ContentKind, Inspection};
pub use calls::results::{Outcome, Recorded};
pub use doorward_ledger::Via;
pub use error::{Conflict, Error, Result};
pub use excerpts::{Bookmark, Excerpt, Line};
pub use gate::Gate;
pub use heavy::{considerate, sized};
pub use identity::caller::Caller;
pub use identity::keys::Key;
pub use identity::sessions::{SESSION_LIFETIME, TICKET_LIFETIME};
pub use installation::Installation;
pub use limits::budgets::Admission;
pub use log::contents::Contents;
pub use log::origin::Log;
pub use log::record::Record;
pub use mandates::{
    Commitment, MandateCall, MandateFilter, MandateRef, MandateStatus, MandateView, Mandates,
    NextStep, Receipt, pair_up,
};
pub use oidc::{Login, PersonToken, SignIn, is_person_token};
pub use permits::Paused;
pub use pins::{Definition, Difference, ToolChange};
pub use policies::{ActivePolicy, Version, latest_redactor, require_secrets, resolve};
pub use runs::hosting::{Findings, Halt};
pub use runs::index::{RunFilter, RunSummary, Runs};
pub use runs::state::RunState;
pub use runs::{Brief, Run};
pub use suspensions::{Suspensions, Target};
