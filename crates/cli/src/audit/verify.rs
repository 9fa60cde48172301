//! `doorward audit verify`.

use std::io::Seek;
use std::path::PathBuf;

use anyhow::{Result, bail};
use doorward_audit::{Expectations, Proven, ReportQuery};
use doorward_gate::Error;
use doorward_ledger::{Anchor, Checkpoint, Damage, Item, Scope, VerifierKey};
use doorward_server::api::{ExportRequest, LogKeys};
use doorward_value::json;
use uuid::Uuid;

use super::bundle::{self, Verified};
use super::memory::{self, VerifierMemory};
use super::{RecordSource, report};
use crate::input::{checkpoint_file, verifier_key};
use crate::output::{self, ExitStatus, count, progress, time};
use crate::place::{LocalArgs, LocalOrRemote};
use crate::remote::{Refusal, Remote};

#[derive(clap::Args)]
pub struct Verify {
    /// Verify only this run and its descendants
    run: Option<Uuid>,
    /// An earlier checkpoint, which the log must extend
    #[arg(long, value_name = "CHECKPOINT", value_parser = checkpoint_file)]
    since: Option<Checkpoint>,
    /// The key of a witness that must have cosigned, or a file that holds it
    #[arg(long, value_name = "VKEY", value_parser = verifier_key)]
    witness: Vec<VerifierKey>,
    /// Confirm that this report is what its bundle says [default bundle: FILE.bundle]
    #[arg(long, value_name = "FILE", conflicts_with = "run")]
    report: Option<PathBuf>,
    /// For a report that was made from another bundle, the search that `doorward report` printed
    #[arg(long, value_name = "QUERY", requires = "report")]
    search: Option<ReportQuery>,
    /// After a restore that was meant, set aside the checkpoint that this user verified before
    #[arg(long)]
    forget: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: RecordSource,
}

impl Verify {
    pub fn run(self) -> Result<ExitStatus> {
        if let Some(key) = self.witness.iter().find(|key| !key.is_witness()) {
            bail!("--witness: {} is a log's key, not a witness's", key.label());
        }
        let anchors = self
            .since
            .iter()
            .map(|since| Anchor::new(since, "the checkpoint given with --since"))
            .collect();
        let mut expectations =
            Expectations { witnesses: self.witness.clone(), anchors, ..self.source.expectations() };
        let bundle =
            self.source.bundle.clone().or(self.report.as_deref().map(report::bundle_beside));
        let mut confirmed = None;
        let outcome = match &bundle {
            Some(_) if expectations.keys.is_empty() => {
                bail!(
                    "a bundle proves nothing by itself: give --key, from `doorward audit key`, received some other way"
                )
            }
            Some(bundle) if let Some(file) = &self.report => {
                let search = self.search.clone().unwrap_or_default();
                report::confirm(file, bundle, &search, &expectations).map(|(verified, report)| {
                    confirmed = Some(report);
                    verified
                })
            }
            Some(file) => self.verify_bundle(bundle::open(file)?, &expectations),
            None => match self.source.place.local_or_remote()? {
                LocalOrRemote::Local(local) => self.verify_local(local, &mut expectations),
                LocalOrRemote::Remote(remote) => self.verify_remote(&remote, &mut expectations),
            },
        };
        let outcome = match outcome {
            Ok(verified) => Ok(verified),
            Err(error) => Err(damage_in(error)?),
        };
        match &outcome {
            Ok(Verified { proven, scope, .. }) if self.json => {
                let mut report = json!({"ok": true, "scope": scope});
                report
                    .as_object_mut()
                    .into_iter()
                    .zip(json!(proven).as_object().cloned())
                    .for_each(|(report, more)| report.extend(more));
                if let Some(confirmed) = confirmed {
                    report["reportRows"] = confirmed.rows.into();
                }
                output::json(&report)?;
            }
            Err(damage) if self.json => output::json(
                &json!({"ok": false, "firstBadEvent": damage.seq, "reason": damage.reason}),
            )?,
            Ok(Verified { proven, scope, .. }) => {
                print(proven, scope, &expectations)?;
                confirmed.iter().try_for_each(report::print_confirmed)?;
            }
            Err(damage) => {
                say!("DAMAGED: {damage}")?;
                if damage.reason.contains(memory::SOURCE) {
                    say!(
                        "If the log was restored from a backup on purpose, verify again with --forget."
                    )?;
                }
            }
        }
        Ok(if outcome.is_ok() { ExitStatus::Success } else { ExitStatus::DeniedOrDamaged })
    }

    fn verify_bundle(&self, file: std::fs::File, expectations: &Expectations) -> Result<Verified> {
        let progress =
            progress(file.metadata()?.len(), "{wide_bar} {bytes}/{total_bytes}, {eta} left");
        let mut has_run = self.run.is_none();
        let verified = bundle::read(progress.wrap_read(file), expectations, |item| {
            if let (false, Item::Event { entry, cited: false }) = (has_run, item) {
                has_run = entry.event()?.run == self.run;
            }
            Ok(())
        })??;
        if has_run { Ok(verified) } else { bail!("the bundle does not hold that run") }
    }

    fn verify_local(&self, local: &LocalArgs, expectations: &mut Expectations) -> Result<Verified> {
        let reader = local.reader()?;
        let scope = self.run.map_or(Scope::All, Scope::Run);
        let progress =
            progress(reader.size()?, "{wide_bar} {human_pos}/{human_len} events, {eta} left");
        let advance = |item: &Item| {
            match item {
                Item::Event { entry, .. } if entry.seq % 4096 == 0 => {
                    progress.set_position(entry.seq)
                }
                _ => {}
            }
            Ok(())
        };
        self.remembering(&reader.log()?.origin, expectations, |expectations| {
            Ok(Verified {
                proven: reader.verify(&scope, expectations, advance)?,
                scope,
                heading: None,
            })
        })
    }

    /// The server is not taken at its word: its bundle is verified here.
    fn verify_remote(&self, remote: &Remote, expectations: &mut Expectations) -> Result<Verified> {
        let log: LogKeys = remote.get("/v1/audit/keys", &())?;
        self.remembering(&log.origin, expectations, |expectations| {
            let sizes: Vec<_> =
                expectations.anchors.iter().map(|anchor| anchor.size.to_string()).collect();
            let export = ExportRequest {
                run: self.run,
                sizes: Some(sizes.join(",")).filter(|it| !it.is_empty()),
                ..ExportRequest::default()
            };
            let mut file = tempfile::tempfile()?;
            remote.download("/v1/audit/export", &export, &mut file)?;
            file.rewind()?;
            let keys = if expectations.keys.is_empty() {
                log.keys.clone()
            } else {
                expectations.keys.clone()
            };
            let verified =
                self.verify_bundle(file, &Expectations { keys, ..expectations.clone() })?;
            if verified.scope != export.scope()? {
                bail!(Damage::overall(
                    "the server sent another part of the log than was asked for"
                ));
            }
            Ok(verified)
        })
    }

    fn remembering(
        &self,
        origin: &str,
        expectations: &mut Expectations,
        verify: impl FnOnce(&Expectations) -> Result<Verified>,
    ) -> Result<Verified> {
        let mut memory = VerifierMemory::of(origin)?;
        if self.forget {
            memory.forget();
        }
        expectations.anchors.extend(memory.anchor());
        let verified = verify(expectations)?;
        if let Some(Err(error)) =
            verified.proven.checkpoint.as_ref().map(|checkpoint| memory.remember(checkpoint))
        {
            output::note(&format!("warning: this checkpoint could not be remembered: {error}"));
        }
        Ok(verified)
    }
}

/// The damage that `error` reports, if that is what it is.
fn damage_in(error: anyhow::Error) -> Result<Damage> {
    match (error.downcast_ref(), error.downcast_ref::<Refusal>()) {
        (Some(Error::Damaged(damage)), _) => Ok(damage.clone()),
        (_, Some(refusal)) if refusal.code == "ledger_damaged" => {
            Ok(Damage::overall(format!("the server says that {refusal}")))
        }
        _ => error.downcast(),
    }
}

/// Says plainly what was proved.
pub fn print(proven: &Proven, scope: &Scope, expectations: &Expectations) -> std::io::Result<()> {
    let Proven { tally, size, checkpoint, .. } = proven;
    let bound = |word: &str, at: Option<_>| {
        at.map(|at| format!(" {word} {}", time(at))).unwrap_or_default()
    };
    let what = match *scope {
        Scope::Run(run) => format!("run {run} and its descendants"),
        Scope::Time { since, until } => format!(
            "all{}{}, with each of those runs whole",
            bound("from", since),
            bound("until", until)
        ),
        Scope::Report { .. } => "the rows of a report".into(),
        Scope::All | Scope::Sample => "the whole log".into(),
    };
    say!("Intact: verified {}, which is {what}.", count(tally.events, "event"))?;
    if scope.is_report() {
        say!(
            "  Each is as it was recorded. That the search found nothing more rests on the bundle's seal."
        )?;
    } else {
        say!(
            "  No event was edited, removed, reordered or inserted, and each payload is as it was recorded."
        )?;
    }
    if tally.restated_policies > 0 {
        say!(
            "  Except {} from release 0.1: the `redact` literals were taken out, so only the bundle's seal vouches for the text.",
            count(tally.restated_policies, "policy text")
        )?;
    }
    if tally.erased_payloads > 0 {
        say!(
            "  {} erased, each by an erasure that is on record.",
            count(tally.erased_payloads, "payload")
        )?;
    }
    if !scope.is_report() {
        say!(
            "  {}: {} closed and complete, {} still open.",
            count(tally.runs, "run"),
            tally.closed_runs,
            tally.runs.saturating_sub(tally.closed_runs)
        )?;
    }
    if tally.cited > 0 {
        say!(
            "  Also verified: {} that these rest on, such as policies and approvals.",
            count(tally.cited, "event")
        )?;
    }
    if tally.clock_set_backs > 0 {
        say!(
            "  The clock was wrong, and was set back {}. Each `clock_set_back` event says from when; the order of events stands.",
            count(tally.clock_set_backs, "time")
        )?;
    }
    if proven.state {
        say!("  Keys, runs, totals and approvals are as Doorward left them.")?;
    }
    let signed = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.size);
    if let Some(checkpoint) = checkpoint {
        let by = if expectations.keys.is_empty() {
            "the log's own key"
        } else {
            "the key that you gave"
        };
        say!(
            "  Signed by {by}: {} at {}, root {}.",
            checkpoint.origin,
            count(signed, "event"),
            checkpoint.root
        )?;
    }
    if signed < *size {
        say!(
            "  The newest {} not signed yet.",
            if size - signed == 1 {
                "event is".into()
            } else {
                format!("{} events are", size - signed)
            }
        )?;
    }
    expectations
        .witnesses
        .iter()
        .try_for_each(|witness| say!("  Cosigned by the witness {}.", witness.name()))?;
    expectations.anchors.iter().try_for_each(|anchor| {
        say!("  It extends {}, of {}.", anchor.source, count(anchor.size, "event"))
    })?;
    if expectations.witnesses.is_empty() && expectations.anchors.is_empty() {
        say!(
            "  Not proved: that the holder of the signing key has not rewritten the log. That takes a witness or an earlier checkpoint."
        )?;
    }
    Ok(())
}
