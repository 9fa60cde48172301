//! Doorward's gate: identity, policy, claims, ledger, verdict.
//!
//! [`Gate::check`] is the one function that every way in calls. Whatever it or any other method
//! changes goes through one sequencer, and is durable before the caller hears of it.

mod activity;
mod approvals;
mod audit;
mod budgets;
mod check;
mod checkpoints;
mod claims;
mod decision;
mod doors;
mod error;
mod excerpts;
pub mod folder;
mod gate;
mod head;
mod heavy;
mod hosting;
mod housekeeping;
pub mod http;
mod idempotency;
mod identity;
mod index;
mod inspect;
mod keyring;
mod keys;
mod log;
mod mandates;
mod metrics;
mod name;
mod notifications;
pub mod oauth;
mod oidc;
mod own_files;
mod pins;
mod places;
mod policies;
mod results;
mod run_state;
mod runs;
mod sequencer;
mod sessions;
mod spawns;
mod state;
mod suspensions;
mod transaction;
mod witnesses;

pub use activity::{Activity, Minute};
pub use approvals::{ApprovalView, Choice, RequirementView, Status, VoteView};
pub use audit::{
    Cause, Change, Contents, Demands, EventFilter, Events, Example, Progress, Proven, Reader,
    Record, Replay, Span, Spool, Timeline, Tree, Unknown, scratch_file, visible,
};
pub use budgets::Admission;
pub use check::Request;
pub use decision::{Decision, call_id};
pub use doors::Paused;
pub use doorward_ledger::Via;
pub use error::{Conflict, Error, Result};
pub use excerpts::{Bookmark, Excerpt, Line};
pub use folder::Installation;
pub use gate::Gate;
pub use heavy::{considerate, sized};
pub use hosting::{Findings, Halt};
pub use identity::Caller;
pub use index::{RunFilter, RunSummary, Runs};
pub use inspect::{Content, ContentKind, Inspection};
pub use keys::Key;
pub use log::Log;
pub use mandates::{
    Commitment, MandateCall, MandateFilter, MandateRef, MandateStatus, MandateView, Mandates,
    NextStep, Receipt, pair_up,
};
pub use oidc::{Login, PersonToken, SignIn, is_person_token};
pub use pins::{Definition, Difference, ToolChange};
pub use policies::{ActivePolicy, Version, latest_redactor, require_secrets, resolve};
pub use results::{Outcome, Recorded};
pub use run_state::RunState;
pub use runs::{Brief, Run};
pub use sessions::{SESSION_LIFETIME, TICKET_LIFETIME};
pub use suspensions::{Suspensions, Target};
