//! Opening the gate, and what its parts share.

use std::sync::Arc;

use doorward_ledger::Event;
use doorward_store::Connection;
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use crate::audit::{Reader, SpotCheck};
use crate::calls::results;
use crate::database::sequencer::Sequencer;
use crate::database::transaction::Transaction;
use crate::heavy::blocking;
use crate::identity::caller;
use crate::installation::keyring::{KeyFile, Keyring};
use crate::log::checkpoints;
use crate::metrics::Metrics;
use crate::policies::ActivePolicy;
use crate::{
    Caller, Error, Installation, Log, Result, Suspensions, installation, permits, runs, witnesses,
};

/// One process's handle on an installation. Any number may be open at once.
pub struct Gate {
    pub(crate) reader: Arc<Reader>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) sequencer: Sequencer,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) policy: RwLock<Option<Arc<ActivePolicy>>>,
    pub(crate) callers: caller::Cache,
    pub(crate) tokens: crate::oidc::Tokens,
    pub(crate) runs: runs::Cache,
    pub(crate) door_runs: permits::Cache,
    pub(crate) calls: results::Cache,
    pub(crate) signing: checkpoints::Signing,
    pub(crate) witnessing: witnesses::Witnessing,
    pub(crate) spot_check: SpotCheck,
    /// Rung when an approval changes on this node. Changes on other nodes are polled for.
    pub(crate) approvals_changed: Notify,
    /// What was suspended when this node last looked.
    pub(crate) suspended: watch::Sender<Suspensions>,
}

impl Gate {
    /// Opens the installation, making it if it is new. Fails if the ledger contradicts its checkpoint.
    pub async fn open(installation: Installation) -> Result<Arc<Self>> {
        let gate = Self::connect(installation).await?;
        let begin = |transaction: &mut Transaction| match transaction
            .get(&Log::slot())?
            .map(|log| log.backup)
        {
            Some(true) => Err(Error::Invalid(
                "this is a backup, and appending to it would fork the log; use `doorward restore`"
                    .into(),
            )),
            Some(false) => Ok(()),
            None if transaction.log_size() > 0 => {
                Err(Error::damaged("the record of the log's keys is missing"))
            }
            None => Log::begin(transaction, None),
        };
        gate.sequencer.control(begin).await?;
        gate.checkpoint().await?;
        Ok(gate)
    }

    pub(crate) async fn connect(installation: Installation) -> Result<Arc<Self>> {
        let reader = blocking(move || {
            installation::create_private(&installation.folder)?;
            let mut reader = Reader::connect(installation, true)?;
            reader.keyring = Some(Arc::new(Self::keyring(&reader)?));
            Ok(reader)
        })
        .await?;
        let keyring = reader.keyring.clone().expect("it was just opened");
        let metrics = Arc::new(Metrics::new());
        Ok(Arc::new(Self {
            sequencer: Sequencer::start(reader.store.clone(), keyring.clone(), metrics.clone())?,
            reader: Arc::new(reader),
            keyring,
            metrics,
            policy: RwLock::default(),
            callers: caller::cache(),
            tokens: Default::default(),
            runs: runs::cache(),
            door_runs: permits::cache(),
            calls: results::cache(),
            signing: Default::default(),
            witnessing: Default::default(),
            spot_check: SpotCheck::default(),
            approvals_changed: Notify::new(),
            suspended: watch::Sender::default(),
        }))
    }

    fn keyring(reader: &Reader) -> Result<Keyring> {
        // The checkpoint is read first: one that exists before the log does is from another database.
        let checkpoint = reader.installation.read_checkpoint()?;
        let log = reader.store.with(|connection| Log::slot().read(connection))?;
        let file = reader.signing_key_file(log.as_ref());
        match (&log, checkpoint) {
            (None, None) => KeyFile::create(&file)?,
            (None, Some(checkpoint)) => {
                let (folder, size) = (reader.installation.folder.display(), checkpoint.size);
                return Err(Error::damaged(format!(
                    "the database is empty, but the checkpoint in {folder} covers {size} events; to start a new log, use a new data folder"
                )));
            }
            (Some(_), _) => {}
        }
        let keyring = Keyring::open(&file)?;
        log.map(|log| log.signers(&keyring)).transpose()?;
        Ok(keyring)
    }

    /// Signs a last checkpoint, offers it to the witnesses, and tidies the database's files.
    pub async fn shut_down(&self) -> Result<()> {
        self.gather_cosignatures().await?;
        self.read(|connection| Ok(connection.consolidate()?)).await.map(drop)
    }

    /// Why this node cannot record, and so allows nothing.
    pub fn readiness(&self) -> Result<()> {
        match self.sequencer.halted() {
            Some(damage) => Err(damage.clone().into()),
            None if self.sequencer.is_failing() => {
                Err(Error::Unavailable("the database cannot be written".into()))
            }
            None => Ok(()),
        }
    }

    /// This node's metrics, in the OpenMetrics text format.
    pub fn metrics(&self) -> String {
        self.metrics.ready.set(self.readiness().is_ok().into());
        self.metrics.render()
    }

    /// Runs `work` on the record, off the async threads. It checks no permission.
    pub async fn audit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = self.reader.clone();
        blocking(move || work(&reader)).await
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.audit(|reader| reader.store.with(work)).await
    }

    /// Runs an administrator's `step`, and hands it `event` with the administrator's name on it.
    pub(crate) async fn administer<T: Send + 'static>(
        &self,
        caller: &Caller,
        event: Event,
        step: impl FnOnce(&mut Transaction, Event) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        caller.require_admin()?;
        let (event, key) = (caller.sign(event), caller.key_slot());
        self.sequencer
            .control(move |transaction| {
                caller::require_live(transaction, key.as_ref())?;
                step(transaction, event)
            })
            .await
    }
}
