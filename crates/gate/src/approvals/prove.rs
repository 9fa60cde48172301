//! Holding an approval against the log, so that nobody is shown or decides an altered one.

use doorward_ledger::EventType;
use doorward_store::Connection;
use doorward_value::json;
use uuid::Uuid;

use super::{Approval, Approvals, Vote};
use crate::{Error, Reader, Record, Result, RunState};

impl Approval {
    /// The event that asked for it. The opening of its run, which has the context, is proven too.
    pub(super) fn proven_hold(
        &self,
        reader: &Reader,
        connection: &mut dyn Connection,
    ) -> Result<Record> {
        let Some(run) = self.run else {
            let hold = reader.record(connection, self.seq)?;
            let named = [&hold.event.person, &hold.event.name].map(Option::as_deref);
            hold.confirm(
                self.is_named_by(&hold)
                    && hold.event.r#type == EventType::ChangeHeld
                    && named == [Some(&*self.person), Some(&*self.tool)],
            )?;
            return Ok(hold);
        };
        let hold = Record::read(connection, self.seq)?;
        let run = RunState::read(connection, run)?;
        let opening = Record::read(connection, run.map_or(self.seq, |run| run.seq))?;
        let both = [hold, opening];
        reader.prove(connection, &both)?;
        let [hold, opening] = both;
        let event = &hold.event;
        hold.confirm(
            self.is_named_by(&hold)
                && (event.run, event.kind) == (self.run, Some(self.kind))
                && (opening.event.run, opening.event.n) == (event.run, Some(0))
                && [&event.person, &event.agent, &event.name].map(Option::as_deref)
                    == [&self.person, &self.agent, &self.tool].map(|it| Some(it.as_str())),
        )?;
        Ok(hold)
    }

    pub(super) fn proven_vote(
        &self,
        reader: &Reader,
        connection: &mut dyn Connection,
        vote: &Vote,
    ) -> Result<Record> {
        let record = reader.record(connection, vote.seq)?;
        record.confirm(
            self.is_named_by(&record)
                && record.event.text("by") == Some(&vote.by.name)
                && record.event.detail.get("decision") == Some(&json!(vote.choice)),
        )?;
        Ok(record)
    }

    fn is_named_by(&self, record: &Record) -> bool {
        record.event.text("approval") == Some(&self.id.to_string())
    }
}

impl Approvals {
    /// Fails if anything that the approval `id` rests on was altered.
    pub(super) async fn require_genuine(&self, id: Uuid) -> Result<()> {
        let prove = move |reader: &Reader| {
            reader.store.with(|connection| {
                let approval =
                    Approval::slot(id).read(connection)?.ok_or(Error::NotFound("approval"))?;
                approval.proven_hold(reader, connection)?;
                let mut votes = approval.votes.iter();
                votes.try_for_each(|vote| approval.proven_vote(reader, connection, vote).map(drop))
            })
        };
        self.db.with_reader(prove).await
    }
}
