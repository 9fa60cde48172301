//! `doorward doctor`: proves that a coding agent's hooks stop a call, with the real program.

mod trial;

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, bail, ensure};
use doorward_policy::PROBE;
use doorward_value::{Value, json};

use self::trial::TrialOutcome;
use crate::hosts::{FoundSetup, Host};
use crate::output::{self, ExitStatus};
use crate::place::DEFAULT_ADDRESS;

#[derive(clap::Args)]
pub struct Doctor {
    /// The coding agent to try [default: each that has Doorward's hooks]
    host: Option<Host>,
}

/// What was found to work, or what is wrong and how to mend it.
type Diagnosis = Result<String>;

impl Doctor {
    pub fn run(self) -> Result<ExitStatus> {
        let mut findings = Vec::new();
        for host in self.host.map_or(Host::ALL.into(), |host| vec![host]) {
            let found = match host.connection() {
                Ok(None) => continue,
                Ok(Some(connection)) => examine(host, &connection),
                Err(error) => vec![Err(error)],
            };
            say!("{}", host.about().title)?;
            found.iter().try_for_each(print)?;
            findings.extend(found);
        }
        if findings.is_empty() {
            say!(
                "No hooks are set up here. `doorward init --claude-code` or `--codex` sets them up."
            )?;
            say!("On Linux, `doorward claude` and `doorward codex` need no set-up.")?;
        }
        let is_sound = !findings.is_empty() && findings.iter().all(Result::is_ok);
        Ok(if is_sound { ExitStatus::Success } else { ExitStatus::DeniedOrDamaged })
    }
}

/// For `init`, when the gate may not be running yet. A host that trusts its hooks by their digest
/// may have changed how it makes that.
pub fn prove_new_hooks(host: Host) -> Result<ExitStatus> {
    let title = host.about().title;
    let finding = match host.about().must_trust_hooks.then(|| trial::run(host)).transpose() {
        Ok(None | Some(TrialOutcome::NotInstalled)) => return Ok(ExitStatus::Success),
        Ok(Some(TrialOutcome::Denied | TrialOutcome::Blocked)) => {
            Ok(format!("{title} runs the hook, and obeys it."))
        }
        Ok(Some(TrialOutcome::Ran)) => Err(ignores_hook(host)),
        Err(error) => Err(error),
    };
    print(&finding)?;
    Ok(if finding.is_ok() { ExitStatus::Success } else { ExitStatus::DeniedOrDamaged })
}

fn print(finding: &Diagnosis) -> std::io::Result<()> {
    match finding {
        Ok(text) => say!("  ok      {text}"),
        Err(error) => say!("  FAILED  {}", output::clip(&format!("{error:#}"), 1000)),
    }
}

fn examine(host: Host, connection: &FoundSetup) -> Vec<Diagnosis> {
    let by_hand = try_hook(host, &connection.hook);
    // If the hook itself fails, the host has nothing to add.
    let in_host = by_hand.is_ok().then(|| try_host(host));
    [Some(by_hand), in_host, Some(model_door(host, connection))].into_iter().flatten().collect()
}

/// Runs the hook as the host would.
fn try_hook(host: Host, line: &str) -> Diagnosis {
    let (here, agent) = (std::env::current_dir()?, host.about().agent);
    let session = uuid::Uuid::now_v7();
    let send = |event: &str| {
        let input = json!({"hook_event_name": event, "session_id": session, "cwd": here, "tool_name": "Bash", "tool_input": {"command": format!("true # {PROBE}")}});
        let mut shell = Command::new("sh");
        shell
            .args(["-c", line])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut hook = shell.spawn()?;
        // A hook that does not start reads nothing.
        let _ = hook.stdin.take().map(|mut stdin| write!(stdin, "{input}"));
        hook.wait_with_output()
    };
    let answer = send("PreToolUse")?;
    send("SessionEnd")?;
    if !answer.status.success() {
        let said = String::from_utf8_lossy(&answer.stderr);
        let why = said.split_once("judged: ").map_or(&*said, |(_, why)| why);
        let why = why.split(". Tell the person").next().unwrap_or_default().trim();
        let cure = match why.contains("cannot reach") || why.contains("in time") {
            true => "Start the gate with `doorward serve`, or check its address".to_owned(),
            false => format!(
                "Run `doorward init --{agent}` again, and apply a policy that has the agent `{agent}`"
            ),
        };
        bail!("The hook blocks every call: {why}. {cure}.");
    }
    let answer = serde_json::from_slice::<Value>(&answer.stdout).unwrap_or_default();
    let reason = answer["hookSpecificOutput"]["permissionDecisionReason"].as_str();
    let reason = reason.ok_or(anyhow!(
        "The gate let a denied call through. Take `mode: observe` off the agent."
    ))?;
    ensure!(
        reason.contains("test of the set-up"),
        "The gate denies this agent every call. {reason}"
    );
    Ok("The hook reaches the gate, which denied a harmless call and recorded it.".into())
}

fn try_host(host: Host) -> Diagnosis {
    let about = host.about();
    match trial::run(host)? {
        TrialOutcome::Denied => {
            Ok(format!("{} ran the hook, and did not make that call.", about.title))
        }
        TrialOutcome::Ran => Err(ignores_hook(host)),
        TrialOutcome::Blocked => {
            bail!("The hook fails when {} runs it. Check the `env` in its settings.", about.title)
        }
        TrialOutcome::NotInstalled => {
            Ok(format!("`{}` is not on PATH, so it was not tried itself.", about.program))
        }
    }
}

fn ignores_hook(host: Host) -> anyhow::Error {
    anyhow!("{} ran a denied command. {}", host.about().title, host.how_to_enable_hooks())
}

fn model_door(host: Host, connection: &FoundSetup) -> Diagnosis {
    let words = shlex::split(&connection.hook).unwrap_or_default();
    let named = words.iter().skip_while(|word| *word != "--url").nth(1).cloned();
    let gates =
        [named, std::env::var("DOORWARD_URL").ok(), Some(format!("http://{DEFAULT_ADDRESS}"))];
    ensure!(
        connection.model_door.is_some() && gates.contains(&connection.model_door),
        "Its model calls do not pass the gate, so the output of a command that fails or goes on running \
         reaches the provider unmasked. Run `doorward init --{}` again.",
        host.about().agent
    );
    Ok("Its settings send model calls through the model door.".into())
}
