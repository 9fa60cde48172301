//! Writing a bundle.

use std::io::Write;

use chrono::Utc;
use doorward_gate::{Error, Record};
use doorward_ledger::bundle::{BundleWriter, FORMAT, Heading};
use doorward_ledger::{Anchor, Checkpoint, Item, Scope, Verifier};
use doorward_store::Connection;

use super::erasure_watch::ErasureWatch;
use super::report::without_needless_payload;
use super::walk::Selection;
use crate::{Audit, Expectations, Result};

/// A partial bundle can be checked against any checkpoint this close to its own.
const RECENT_CUTS: u64 = 1024;

impl Audit {
    /// The JSON to export in place of a policy that was stored with its literals.
    fn restated_item(&self, item: &Item) -> Result<Option<String>> {
        match item {
            Item::Event { entry, .. }
                if str::from_utf8(&entry.body)
                    .is_ok_and(|body| body.contains("policy_applied")) =>
            {
                Ok(self
                    .restated(&Record::new(entry)?)?
                    .map(|text| doorward_value::json!(text).to_string()))
            }
            _ => Ok(None),
        }
    }

    /// Writes a bundle of `scope`, up to `checkpoint`, to `out`. It can also be checked against a checkpoint of any of
    /// `sizes`. The events are verified on the way, so that damage is never sealed.
    pub async fn export<W: Write + Send + 'static>(
        &self,
        checkpoint: Checkpoint,
        scope: Scope,
        sizes: Vec<u64>,
        mut out: W,
    ) -> Result<W> {
        self.read(move |reader| {
            // This is how a verification from another machine ends what is known of damage.
            if scope == Scope::All && reader.damage_note().damage.is_some() {
                reader
                    .unless_damaged(reader.verify(&scope, &Expectations::default(), |_| Ok(())))?;
            }
            if scope == Scope::All {
                reader.store.check_files()?;
            }
            let size = checkpoint.size;
            let select = |connection: &mut dyn Connection| Selection::of(connection, &scope, size);
            reader.write_bundle(checkpoint, scope.clone(), sizes, select, &mut out, |_| Ok(()))?;
            Ok(out)
        })
        .await
    }

    /// The same for the events that `select` chooses. Each item is shown to `seen` as it is written.
    pub(crate) fn write_bundle(
        &self,
        checkpoint: Checkpoint,
        scope: Scope,
        sizes: Vec<u64>,
        select: impl FnOnce(&mut dyn Connection) -> Result<Selection>,
        out: &mut impl Write,
        mut seen: impl FnMut(&Item) -> Result<()>,
    ) -> Result<Heading> {
        let keyring = self.keyring().ok_or(Error::NotFound("signing key"))?;
        let mut write = |line: Vec<u8>| {
            out.write_all(&line)
                .map_err(|error| Error::Unavailable(format!("cannot write the bundle: {error}")))
        };
        self.snapshot(|connection, view| {
            let (size, is_report) = (checkpoint.size, scope.is_report());
            let selection = select(connection)?;
            let mut erasures = ErasureWatch::new(connection, &scope, size)?;
            self.leave_snapshot(connection)?;
            let mut cuts: Vec<u64> =
                (size.saturating_sub(RECENT_CUTS)..size).chain(sizes).collect();
            cuts.sort_unstable();

            let mut verifier =
                Verifier::new(scope.clone(), vec![Anchor::new(&checkpoint, "the checkpoint")]);
            let mut writer = BundleWriter::default();
            let (format, keys) = (FORMAT.into(), view.log.keys.clone());
            let heading = Heading { format, exported: Utc::now(), scope, keys, checkpoint };
            write(writer.heading(&heading))?;
            let walk = selection.walk(connection, size, &cuts, |item| {
                erasures.see(item)?;
                let lean = is_report.then(|| without_needless_payload(item));
                let item = lean.as_ref().unwrap_or(item);
                verifier.push(item)?;
                seen(item)?;
                write(writer.item(item, if is_report { None } else { self.restated_item(item)? }))
            });
            erasures.conclude(connection, walk.and_then(|()| Ok(verifier.finish()?)))?;
            write(writer.seal(&view.log.signers(keyring)?))?;
            Ok(heading)
        })
    }
}
