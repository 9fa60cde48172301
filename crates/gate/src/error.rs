//! Why the gate did not do what was asked. A verdict on a call is not an error.

use doorward_ledger::Damage;

/// Typed so that each way in can choose its own answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the key is unknown or revoked")]
    Unauthenticated,
    /// A person's token, or a credential that rests on one.
    #[error("the token is refused: {0}")]
    BadToken(&'static str),
    #[error(
        "the identity provider cannot be reached, so no token can be checked; try again shortly"
    )]
    ProviderUnavailable,
    #[error("{reason}")]
    Forbidden { code: String, reason: String },
    /// Also given for what exists but is not the caller's to see.
    #[error("no such {0}")]
    NotFound(&'static str),
    #[error("{reason}")]
    Conflict { code: &'static str, reason: String },
    #[error("{0}")]
    Invalid(String),
    #[error("the gate has too many calls waiting; try again shortly")]
    Busy,
    /// Nothing was allowed, and the same request may succeed later.
    #[error("the ledger is unavailable: {0}")]
    Unavailable(String),
    #[error("the ledger is damaged: {0}")]
    Damaged(#[from] Damage),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn forbidden(reason: impl Into<String>) -> Self {
        Self::Forbidden { code: "forbidden".into(), reason: reason.into() }
    }

    /// An objection to something other than a call.
    pub fn refused(objection: doorward_policy::Objection) -> Self {
        Self::Forbidden { code: objection.code.into(), reason: objection.reason.to_string() }
    }

    pub fn unavailable(cause: impl std::fmt::Display) -> Self {
        Self::Unavailable(cause.to_string())
    }

    pub(crate) fn conflict(code: &'static str, reason: impl Into<String>) -> Self {
        Self::Conflict { code, reason: reason.into() }
    }

    pub(crate) fn damaged(reason: impl Into<String>) -> Self {
        Self::Damaged(Damage::overall(reason))
    }

    /// For `map_err` on a file operation.
    pub(crate) fn at(path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |error| Self::Unavailable(format!("{}: {error}", path.display()))
    }

    /// Stable, for programs.
    pub fn code(&self) -> &str {
        match self {
            Self::Unauthenticated => "unauthenticated",
            Self::BadToken(_) => "invalid_token",
            Self::ProviderUnavailable => "provider_unavailable",
            Self::Forbidden { code, .. } => code,
            Self::NotFound(_) => "not_found",
            Self::Conflict { code, .. } => code,
            Self::Invalid(_) => "invalid_request",
            Self::Busy => "busy",
            Self::Unavailable(_) => "unavailable",
            Self::Damaged(_) => "ledger_damaged",
        }
    }
}

impl From<doorward_store::Error> for Error {
    fn from(error: doorward_store::Error) -> Self {
        use doorward_store::Error::{Corrupt, Unavailable};
        match error {
            Corrupt(reason) => Self::damaged(reason),
            Unavailable(reason) => Self::Unavailable(reason),
            other => Self::Invalid(other.to_string()),
        }
    }
}
