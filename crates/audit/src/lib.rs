//! Reads and proves Doorward's record. It decides nothing and writes nothing to the log.

mod arguments;
mod backup;
mod excerpts;
mod export;
mod feed;
mod openings;
mod read_ahead;
mod replay;
mod requests;
mod runs;
mod search;
mod spool;
mod spot_check;
mod suggest;
mod timeline;
mod verify;
mod walk;
mod words;

use std::ops::Deref;
use std::sync::Arc;

pub use arguments::ArgumentSearch;
pub use backup::restore;
use doorward_gate::{Gate, Installation, Reader, Result};
pub use excerpts::{Bookmark, Excerpt, TimelineRow};
pub use feed::Progress;
pub use replay::{Change, Example, Replay, ReplaySpan, Unknown, UnknownCause};
pub use runs::{RunFilter, RunPage, RunSummary};
pub use search::{EventFilter, EventPage};
pub use spool::{Spool, scratch_file};
pub use spot_check::SpotCheck;
pub use timeline::{RunTree, Timeline};
pub use verify::{Expectations, Proven};
pub use words::{headline, remarks, visible};

/// A read-only handle on an installation's record. Its plain methods block, and check no permission.
#[derive(Clone)]
pub struct Audit(Arc<Reader>);

impl Audit {
    /// Needs no signing key.
    pub fn open(installation: Installation) -> Result<Self> {
        Ok(Self(Arc::new(Reader::open(installation)?)))
    }

    pub fn of(gate: &Gate) -> Self {
        Self(gate.reader().clone())
    }

    /// Runs `work` off the async threads, in the caller's turn.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let audit = self.clone();
        self.0
            .read_at_length(move || work(&audit).inspect_err(|error| audit.note_damage(error)))
            .await
    }
}

impl Deref for Audit {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0
    }
}
