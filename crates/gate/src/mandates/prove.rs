//! Holding a mandate against the log, so that nobody is shown an altered one.

use doorward_ledger::EventType;
use doorward_store::Connection;

use super::{Mandate, MandateStatus};
use crate::{Reader, Record, Result};

impl Mandate {
    /// The event that created it and, if it has ended, the one that ended it.
    pub(super) fn proven_events(
        &self,
        reader: &Reader,
        connection: &mut dyn Connection,
    ) -> Result<(Record, Option<Record>)> {
        let seqs = [self.seq].into_iter().chain(self.ended);
        let mut records =
            seqs.map(|seq| Record::read(connection, seq)).collect::<Result<Vec<_>>>()?;
        reader.prove(connection, &records)?;
        for record in &records {
            let event = &record.event;
            record.confirm(
                event.text("mandate") == Some(&self.id.to_string())
                    && event.text("contract") == Some(&self.contract)
                    && event.person.as_deref() == Some(&self.person)
                    && event.agent.as_deref() == Some(&self.agent),
            )?;
        }
        let (creation, end) = (records.remove(0), records.pop());
        let agrees = match end.as_ref().map(|end| &end.event) {
            Some(end) if end.r#type == EventType::Receipt => {
                end.text("status") == Some(self.status.as_str())
            }
            _ => !matches!(self.status, MandateStatus::Fulfilled | MandateStatus::Failed),
        };
        end.as_ref().unwrap_or(&creation).confirm(agrees)?;
        Ok((creation, end))
    }
}
