//! The log's allowed calls, as evidence for a least-privilege policy.

use chrono::{DateTime, Utc};
use doorward_ledger::EventType;
use doorward_policy::{Evidence, History, Suggestion, Verdict};

use super::feed::Progress;
use super::openings::Openings;
use crate::{Reader, Result};

impl Reader {
    /// A policy that grants what was allowed from `since` on, and no more.
    pub fn suggest(&self, since: Option<DateTime<Utc>>, progress: Progress) -> Result<Suggestion> {
        let active = self.compiled_policy(None)?;
        let (mut evidence, mut openings) = (Evidence::new(&active), Openings::new(self));
        let history = History::default();
        self.feed(self.events_since(since)?, progress, |line| {
            match line.r#type {
                EventType::RunOpened => drop(openings.open(line)?),
                EventType::RunClosed => openings.close(line.run),
                EventType::Call if line.verdict == Some(Verdict::Allow) => {
                    let (opening, stored) = (openings.of(line.run, line)?, line.arguments()?);
                    let call = opening.call(line, &stored.args, &history);
                    evidence.add(&call, line.role(), &stored.gaps);
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(evidence.suggest())
    }
}
