//! Mandates: the contract types, and what a `require_mandate` rule demands of a call.
//!
//! The policy ties a call's arguments to criteria, and compares criteria with evidence. Whoever
//! holds the mandates says whether one exists, whose it is and whether it is still unused.

mod agledger;
mod binding;
mod check;
mod contract;
mod demand;
mod evidence;
mod form;
mod settings;

use std::borrow::Cow;

use doorward_value::Value;

pub(crate) use self::agledger::{is_mandate_policy, read_mandate_policy};
pub use self::check::CheckResult;
pub use self::contract::Contract;
pub(crate) use self::contract::Contracts;
pub use self::demand::Demand;
pub(crate) use self::demand::MandateTerms;
pub use self::evidence::Mapping;
pub use self::form::{MAX_BYTES, ObjectSchema};
pub use self::settings::MandateSettings;
use crate::Kind;

/// The argument in which a mandate's id travels.
pub const ARGUMENT: &str = "mandateId";

/// A call's arguments without [`ARGUMENT`], and what that held.
pub fn split(kind: Kind, args: &Value) -> (Cow<'_, Value>, Option<&Value>) {
    let Some(presented) = args.get(ARGUMENT).filter(|_| matches!(kind, Kind::Tool | Kind::Http))
    else {
        return (Cow::Borrowed(args), None);
    };
    let rest = args.as_object().into_iter().flatten().filter(|(name, _)| *name != ARGUMENT);
    let rest = rest.map(|(name, value)| (name.clone(), value.clone())).collect();
    // Models fill an optional argument with either of these to mean "none".
    (Cow::Owned(Value::Object(rest)), Some(presented).filter(|it| !it.is_null() && *it != ""))
}
