//! `doorward demo`: a real server, driven over HTTP as an agent and an approver would drive it.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use doorward_audit::{Audit, Expectations};
use doorward_gate::{ApprovalStatus, ApprovalView, Decision, Gate, Installation, TICKET_LIFETIME};
use doorward_ledger::Scope;
use doorward_policy::{Person, Policy, Source, Sources};
use doorward_value::{Value, json};
use doorward_web::{Authenticator, Listener};
use uuid::Uuid;

use crate::audit::{print_timeline, print_verdict};
use crate::output::ExitStatus;
use crate::place::{DEFAULT_ADDRESS, operator};
use crate::remote::Remote;
use crate::runtime::{block_on, spawn, stop_signal};

const UNATTENDED: Duration = Duration::from_mins(1);
/// The order and the amount of the refund that is left for the user to decide.
const LAST_REFUND: (&str, u32) = ("A-1004", 900);
const AGENTS: [&str; 3] = ["helpdesk", "recon-preparer", "recon-approver"];

#[derive(clap::Args)]
pub struct Demo {
    /// The address to listen on [default: 127.0.0.1:7373, or a free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// How long to go on serving [default: until Ctrl-C on a terminal, and otherwise 1m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    linger: Option<Duration>,
    /// Keep the demo's ledger in this new folder [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

impl Demo {
    pub fn run(self) -> Result<ExitStatus> {
        let scratch = tempfile::Builder::new().prefix("doorward-demo-").tempdir()?;
        let folder = self.keep.clone().unwrap_or_else(|| scratch.path().to_owned());
        // The demo applies its own policy and prints keys, which must never happen to a real installation.
        anyhow::ensure!(
            folder.read_dir().map_or(true, |mut it| it.next().is_none()),
            "{} is not empty",
            folder.display()
        );
        let (gate, listener, agent_key, approver_key) =
            block_on(self.set_up(Installation::in_folder(&folder)))?;
        let (url, signal) = (listener.url(), block_on(async { stop_signal() })?);
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let serving = doorward_server::serve(
            gate.clone(),
            listener,
            None,
            Box::pin(async { drop(stopped.await) }),
        );
        let server = spawn(serving);

        say!("Doorward is serving a sample policy at {url}.")?;
        let agent = Remote::new(&url, &agent_key);
        let (runs, waiting) = play(&agent, &Remote::new(&url, &approver_key))?;
        for run in runs {
            say!()?;
            print_timeline(
                &block_on(
                    Audit::of(&gate)
                        .read(move |reader| reader.timeline(run, &Expectations::default())),
                )?,
                true,
            )?;
        }
        block_on(gate.checkpoints.sign())?;
        say!()?;
        let proven = block_on(
            Audit::of(&gate)
                .read(|reader| reader.verify(&Scope::All, &Expectations::default(), |_| Ok(()))),
        )?;
        print_verdict(&proven, &Scope::All, &Expectations::default())?;

        say!()?;
        let ticket = block_on(async {
            gate.sessions
                .issue_ticket(&*Authenticator::new(gate.clone()).authenticate(&approver_key).await?)
                .await
        })?;
        say!("A refund is still waiting for an approval. Sign in to the console to decide it:")?;
        say!("  {url}/console/sign-in/ticket?next=/console/approvals&ticket={ticket}")?;
        say!(
            "The link works once, within {}. After that, sign in with the approver's key below.",
            humantime::format_duration(TICKET_LIFETIME)
        )?;
        say!("To go on from a terminal:")?;
        say!("  export DOORWARD_URL={url}")?;
        say!("  export DOORWARD_API_KEY={approver_key}  # an approver and administrator")?;
        say!("An agent key, for {}:", AGENTS.join(", "))?;
        say!("  {agent_key}")?;
        let linger = self.linger.or((!std::io::stdin().is_terminal()).then_some(UNATTENDED));
        match linger {
            Some(linger) => {
                say!("Serving for {}; --linger changes that.", humantime::format_duration(linger))?
            }
            None => say!("Serving until Ctrl-C.")?,
        }
        // Its only failure is that the server has stopped.
        std::thread::spawn(move || await_decision(&agent, runs[0], waiting));
        block_on(async {
            let _ = tokio::time::timeout(linger.unwrap_or(Duration::MAX), signal).await;
            drop(stop);
            server.await??;
            Ok(ExitStatus::Success)
        })
    }

    async fn set_up(
        &self,
        installation: Installation,
    ) -> Result<(std::sync::Arc<Gate>, Listener, String, String)> {
        let listener =
            match Listener::bind(self.listen.as_deref().unwrap_or(DEFAULT_ADDRESS), None).await {
                Err(_) if self.listen.is_none() => Listener::bind("127.0.0.1:0", None).await,
                bound => bound,
            };
        let (listener, gate, operator) =
            (listener.context("cannot listen")?, Gate::open(installation).await?, operator());
        let files = [
            ("doorward.yaml", include_str!("../assets/demo.yaml")),
            ("refunds.yaml", include_str!("../assets/refunds.yaml")),
        ];
        let files =
            files.map(|(name, text)| Source { name: name.into(), text: text.into() }).into();
        gate.policies.apply(&operator, Policy::compile(&Sources { files })?).await?;
        let requester = Person { name: "requester@example.com".into(), ..Person::default() };
        let approver = Person {
            name: "approver@example.com".into(),
            groups: vec!["finance".into()],
            admin: true,
        };
        let agent_key =
            gate.keys.create(&operator, requester, AGENTS.map(str::to_owned).into()).await?;
        let approver_key = gate.keys.create(&operator, approver, Vec::new()).await?;
        Ok((gate, listener, agent_key, approver_key))
    }
}

/// Makes a call as the demo's agent, and reports `output` if it is allowed.
fn call(agent: &Remote, run: Uuid, check: Value, output: Value) -> Result<Decision> {
    let decision: Decision = agent.post(&format!("/v1/runs/{run}/check"), &check)?;
    if decision.allowed {
        let result = json!({"callId": decision.call_id, "output": output});
        agent.post::<Value>(&format!("/v1/runs/{run}/record"), &result)?;
    }
    Ok(decision)
}

fn refund(agent: &Remote, run: Uuid, (order, amount): (&str, u32)) -> Result<Decision> {
    let check = json!({"tool": "issue_refund", "args": {"order": order, "amount": amount}});
    call(agent, run, check, json!({"refunded": amount}))
}

/// Waits as an agent would, and then asks for the last refund again.
fn await_decision(agent: &Remote, run: Uuid, approval: Uuid) -> Result<()> {
    let ApprovalView { status, decisions, .. } = loop {
        let seen: ApprovalView =
            agent.get(&format!("/v1/approvals/{approval}"), &[("wait", 20)])?;
        if seen.status != ApprovalStatus::Pending {
            break seen;
        }
    };
    let (order, amount) = LAST_REFUND;
    let by = decisions.last().map(|vote| format!(" by {}", vote.by)).unwrap_or_default();
    say!()?;
    say!("The refund of {amount} for order {order} was {}{by}.", status.as_str())?;
    if decisions.is_empty() {
        return Ok(());
    }
    match refund(agent, run, LAST_REFUND)?.reason {
        None => say!("The agent asked again, and the refund went through.")?,
        Some(reason) => say!("The agent asked again, and was told: {reason}")?,
    }
    Ok(say!("  The whole run: doorward audit {run}")?)
}

/// Plays the scenario. Gives its runs, and the approval for which the first still waits.
fn play(agent: &Remote, approver: &Remote) -> Result<([Uuid; 2], Uuid)> {
    let open = |brief: Value| -> Result<Uuid> {
        Ok(agent.post::<Value>("/v1/runs", &brief)?["id"].read()?)
    };
    let call = |run, check, output| call(agent, run, check, output);

    let support = open(
        json!({"agent": "helpdesk", "label": "Refund requests", "context": {"customer": "C-204"}}),
    )?;
    let refund = |order, amount| refund(agent, support, (order, amount));
    call(
        support,
        json!({"tool": "lookup_order", "args": {"order": "A-1001"}}),
        json!({"status": "delivered"}),
    )?;
    refund("A-1001", 40)?;
    refund("A-1002", 4000)?;
    call(support, json!({"tool": "delete_order", "args": {"order": "A-1002"}}), Value::Null)?;
    let held = refund("A-1003", 250)?.approval_id.context("the refund was not held")?;
    let vote = json!({"decision": "approve", "reason": "The parcel was lost."});
    approver.post::<Value>(&format!("/v1/approvals/{held}/decision"), &vote)?;
    refund("A-1003", 250)?;
    let waiting =
        refund(LAST_REFUND.0, LAST_REFUND.1)?.approval_id.context("the refund was not held")?;

    let recon = open(json!({"agent": "recon-preparer", "label": "Daily reconciliation"}))?;
    call(
        recon,
        json!({"tool": "txn-match@1", "args": {"statement": ["t1", "t2", "t3"]}}),
        json!({"matched": 3, "exceptions": 1}),
    )?;
    call(recon, json!({"tool": "approve-recon@1"}), Value::Null)?;
    call(recon, json!({"tool": "approve-recon@1", "agent": "recon-approver"}), Value::Null)?;
    agent.post::<Value>(&format!("/v1/runs/{recon}/close"), &json!({}))?;
    Ok(([support, recon], waiting))
}
