//! Finding runs. Each fact about a run is one key that ends in its id, and ids sort by time.

use doorward_policy::Verdict;
use doorward_store::{Connection, Order};
use uuid::Uuid;

use crate::database::state::{self, Slot};
use crate::{Result, RunState};

/// A fact by which runs are found.
pub enum Facet<'a> {
    Person(&'a str),
    Agent(&'a str),
    /// The name of a tool, model, program or child that was called, without its version.
    Name(&'a str),
    Verdict(Verdict),
    /// An ancestor.
    Under(Uuid),
}

impl<'a> Facet<'a> {
    pub(crate) fn of_new(run: &'a RunState) -> impl Iterator<Item = Self> {
        let ancestors = run.ancestors.iter().copied().map(Self::Under);
        ancestors
            .chain(run.agent.as_deref().map(Self::Agent))
            .chain([Self::Person(&run.person.name)])
    }

    pub(crate) fn slot(&self, run: Uuid) -> Slot<()> {
        let mut key = self.prefix();
        key.push_str(run.simple().encode_lower(&mut Uuid::encode_buffer()));
        Slot::new(key)
    }

    /// No name holds a control character, so none can reach into another's keys.
    pub fn prefix(&self) -> String {
        match self {
            Self::Person(name) => ["by-person/", name, "\x1f"].concat(),
            Self::Agent(name) => ["by-agent/", name, "\x1f"].concat(),
            Self::Name(name) => ["by-name/", unversioned(name), "\x1f"].concat(),
            Self::Verdict(verdict) => ["by-verdict/", verdict.as_str(), "\x1f"].concat(),
            Self::Under(run) => format!("under/{}\x1f", run.simple()),
        }
    }
}

pub fn unversioned(name: &str) -> &str {
    name.rsplit_once('@')
        .filter(|(_, version)| version.parse::<u64>().is_ok())
        .map_or(name, |(name, _)| name)
}

/// The runs below `run`, oldest first.
pub fn descendants(connection: &mut dyn Connection, run: Uuid) -> Result<Vec<Uuid>> {
    let prefix = Facet::Under(run).prefix();
    let rows = state::scan(connection, &prefix, Order::Ascending, u32::MAX)?;
    Ok(rows.iter().filter_map(|row| row.key[prefix.len()..].parse().ok()).collect())
}

pub(crate) fn has_runs(connection: &mut dyn Connection, person: &str) -> Result<bool> {
    Ok(!state::scan(connection, &Facet::Person(person).prefix(), Order::Ascending, 1)?.is_empty())
}
