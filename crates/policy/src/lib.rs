//! Doorward's policy language. Loads a policy and judges calls, with no I/O and no clock.
//!
//! [`Policy::load`] compiles the files once. [`Policy::judge`] then says all that can be said about
//! a [`Call`] on its own, and [`Judgement::settle`] finishes the verdict against stored totals.
//!
//! The modules form layers, and each imports only from those named before it:
//!
//! 1. `data` and `syntax`: numbers, JSON and names; source files, YAML and mistakes.
//! 2. `file`: every section of `doorward.yaml` as it is written. `schema`: JSON Schema.
//! 3. `counter`, `call` and `verdict`: totals, the question and the answer.
//! 4. `cel`, `shell` and `agt`: the other languages that a policy reads. `guard`: the person's own words.
//! 5. `mandate`, `settings`, `model`, `http` and `rules`: the sections, compiled.
//! 6. `policy`: loads all of them, and judges.
//! 7. `lint` and `suggest`: tools for a policy's author.

mod agt;
mod call;
mod cel;
mod counter;
mod data;
mod file;
mod guard;
pub mod http;
mod lint;
pub mod mandate;
pub mod model;
mod policy;
mod rules;
mod schema;
mod settings;
mod shell;
mod suggest;
mod syntax;
mod verdict;

pub use agt::{AgtAction, Documents, Evaluation};
pub use call::history::{History, Vouched};
pub use call::{Call, Person, RunFacts};
pub use cel::condition::{EventCondition, NeededValues};
pub use counter::{Counter, Lifetime};
pub use data::name::team_in;
pub use doorward_ledger::{Code, Kind, Layer, Verdict};
pub use file::{ClientAuth, NotifyFormat, OidcApi, SpawnCaps, ToolEffect, Topic, Witness, schema};
pub use lint::{Finding, LintCheck};
pub use policy::Policy;
pub use policy::doubt::{Doubt, Gaps, PossibleCharge};
pub use policy::examples::TestResult;
pub use policy::give_back::Setback;
pub use policy::judgement::{DryRun, Judgement, Settlement};
pub use policy::limits::PolicyLimit;
pub use policy::literals::{Literals, STAND_IN_BYTES, STAND_IN_PREFIX};
pub use policy::reach::MachineReach;
pub use policy::screening::Screening;
pub use policy::team::TeamFiles;
pub use rules::claim::Claim;
pub use rules::narrowing::Narrowing;
pub use rules::prerequisite::success_level;
pub use rules::role::{Agent, PROBE};
pub use rules::team::Team;
pub use rust_decimal::Decimal;
pub use settings::archive::ArchiveSchedule;
pub use settings::auth::{Auth, Grant, OAuthClient, is_private_endpoint};
pub use settings::oidc::Oidc;
pub use settings::sandbox::{AgentSandbox, Profile, SandboxSettings};
pub use settings::server::{Address, Program, Server};
pub use settings::service::{Service, ServicePlace};
pub use settings::{Notify, Secret, Settings};
pub use shell::{sample_files, secret_files};
pub use suggest::{Evidence, Suggestion};
pub use syntax::mistake::{Mistake, Mistakes};
pub use syntax::source::{MAX_FILE_BYTES, Source, Sources};
pub use verdict::{Approvers, CallSort, Objection, Requirement};
