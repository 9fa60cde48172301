//! Doorward's policy language. Loads a policy and judges calls, with no I/O and no clock.
//!
//! [`Policy::load`] compiles the files once. [`Policy::judge`] then says all that can be said about
//! a [`Call`] on its own, and [`Judgement::settle`] finishes the verdict against stored totals.

mod agt;
mod auth;
mod call;
mod cel;
mod claim;
mod command;
mod doubt;
mod file;
mod index;
pub mod json;
mod judgement;
mod lenient;
mod limit;
mod lint;
pub mod mandate;
mod mistake;
pub mod model;
mod name;
mod narrowing;
mod number;
mod offer;
mod oidc;
mod path;
mod policy;
mod provenance;
mod result_rule;
mod role;
mod rule;
mod sandbox;
mod schema;
mod separation;
mod server;
mod settings;
mod shell;
mod source;
mod suggest;
mod test;
mod tool;
mod verdict;
mod yaml;

pub use agt::{Action, Documents, Evaluation};
pub use auth::{Auth, ClientAuth, Grant, OAuthClient, is_private_endpoint};
pub use call::{Call, Kind, Person, Run};
pub use claim::{Claim, Counter, Lifetime};
pub use doubt::{Doubt, Gaps, PossibleCharge};
pub use file::schema;
pub use judgement::{DryRun, Judgement, Settlement};
pub use lint::{Check, Finding};
pub use mistake::{Mistake, Mistakes};
pub use narrowing::Narrowing;
pub use oidc::{Oidc, OidcApi};
pub use policy::Policy;
pub use provenance::{History, Vouched};
pub use result_rule::Screening;
pub use role::Agent;
pub use rust_decimal::Decimal;
pub use sandbox::{AgentSandbox, Profile, Sandboxes, SpawnCaps};
pub use server::{Address, Program, Server};
pub use settings::{Notify, NotifyFormat, Secret, Settings, Witness};
pub use source::{MAX_FILE_BYTES, Source, Sources};
pub use suggest::{Evidence, Suggestion};
pub use test::TestResult;
pub use verdict::{Approvers, Layer, Objection, Requirement, Verdict};
