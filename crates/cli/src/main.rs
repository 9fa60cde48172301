//! The `doorward` command.

#[macro_use]
mod output;

mod allocator;
mod approvals;
mod audit;
mod backup;
mod check;
mod coding_policy;
mod completions;
mod connect;
mod demo;
mod doctor;
mod guard;
mod hook;
mod hosts;
mod init;
mod input;
mod keys;
mod legal_holds;
mod list_commands;
mod login;
mod mandates;
mod masked_log;
mod mcp;
mod place;
mod policy;
mod policy_file;
mod presence;
mod remote;
mod run;
mod runtime;
mod secrets;
mod serve;
mod signing_key;
mod spend;
mod start;
mod suspend;
mod tools;
mod witness;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::approvals::Ruling;
use crate::hosts::Host;
use crate::output::ExitStatus;

/// Keeps a commit from also waiting for its file's time of change. Its data and size are
/// still synced. SQLite has a build flag for this, but `cargo install --git` cannot pass one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "it takes the place of a C function with the same signature")]
#[unsafe(no_mangle)]
extern "C" fn fsync(file: std::ffi::c_int) -> std::ffi::c_int {
    unsafe extern "C" {
        safe fn fdatasync(file: std::ffi::c_int) -> std::ffi::c_int;
    }
    fdatasync(file)
}

/// A control plane for AI agents: one gate, human approvals and a signed ledger.
#[derive(Parser)]
#[command(
    name = "doorward",
    version,
    after_help = "Exit status: 0 allowed or intact, 1 denied or damaged, 2 bad usage or input, 3 held."
)]
enum Command {
    /// Play a short scenario on a sample policy, print its audit and serve the console
    Demo(demo::Demo),
    /// Write a commented starter policy
    Init(init::Init),
    /// Run the server
    Serve(serve::Serve),
    /// Run an agent in a sandbox, with the doors as its only way out
    Run(Box<run::RunArgs>),
    /// Sign in to a server through the browser
    Login(login::LoginArgs),
    /// End the sign-in that `doorward login` made
    Logout,
    /// Run Claude Code in the sandbox, with its hooks and all doors; options come from DOORWARD_* variables
    #[command(disable_help_flag = true)]
    Claude(guard::HostArgs),
    /// Run Codex in the sandbox, with its hooks and all doors; options come from DOORWARD_* variables
    #[command(disable_help_flag = true)]
    Codex(guard::HostArgs),
    /// Prove that a coding agent's hooks stop a denied call, and say how to mend them
    Doctor(doctor::Doctor),
    /// Create, list, rotate and revoke keys
    #[command(subcommand)]
    Key(keys::KeyCommand),
    /// Explain the verdict on one call, without recording it
    Check(check::CheckArgs),
    /// Apply and test a policy
    #[command(subcommand)]
    Policy(policy::PolicyCommand),
    /// List the calls that wait for an approval, or show one
    Approvals(approvals::ApprovalsArgs),
    /// Approve a held call
    Approve(approvals::ApproveArgs),
    /// Reject a held call
    Reject(approvals::Decide),
    /// Take back an approval that is not used yet, or one for the rest of a run
    Withdraw(approvals::Decide),
    /// Show the tools that servers have added or changed, and accept them
    Tools(tools::ToolsArgs),
    /// Connect your own account to a service that needs a login, or list those services
    Connect(connect::ConnectArgs),
    /// Disconnect your account from a service, and revoke its tokens
    Disconnect(connect::DisconnectArgs),
    /// Relay a client that speaks MCP over stdio to the tool door
    Mcp(mcp::Mcp),
    /// List the contract types for mandates, or show one
    #[command(subcommand)]
    Schema(mandates::SchemaCommand),
    /// Commit to a call, and see what was committed to and delivered
    #[command(subcommand)]
    Mandate(mandates::MandateCommand),
    /// Report what was delivered under a mandate
    #[command(subcommand)]
    Receipt(mandates::ReceiptCommand),
    /// List the commands, starting with an agent's workflow for mandates
    ListCommands(list_commands::ListCommands),
    /// Stop an agent, a run tree, a person's runs or everything, from the next call
    Suspend(suspend::SuspendArgs),
    /// Lift a suspension
    Resume(suspend::SuspendArgs),
    /// Gate and record a coding agent's own tools, as its hook
    Hook(hook::Hook),
    /// Read, search, prove, export and erase the record
    Audit(Box<audit::AuditArgs>),
    /// Print a run and its descendants as one timeline
    Investigate(audit::Investigate),
    /// Write calls with their approvers, or a period's exceptions, as CSV, a workbook or a page
    Report(Box<audit::ReportArgs>),
    /// Sum up calls to models, their tokens and their cost
    Spend(spend::SpendArgs),
    /// Keep a run or a person's runs from erasure
    #[command(subcommand)]
    LegalHold(legal_holds::LegalHoldCommand),
    /// Copy a live installation into a new folder
    Backup(backup::Backup),
    /// Bring a backup into service, as a new branch of the log
    Restore(backup::Restore),
    /// Rotate the key that signs checkpoints
    #[command(subcommand)]
    SigningKey(signing_key::SigningKeyCommand),
    /// Run a witness, which cosigns a log only while it grows consistently
    Witness(witness::WitnessArgs),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Completions),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitStatus> {
        match self {
            Self::Demo(demo) => demo.run(),
            Self::Init(init) => init.run(),
            Self::Serve(serve) => serve.run(),
            Self::Run(run) => run.run(),
            Self::Login(login) => login.run(),
            Self::Logout => login::log_out(),
            Self::Claude(args) => args.run(Host::ClaudeCode),
            Self::Codex(args) => args.run(Host::Codex),
            Self::Doctor(doctor) => doctor.run(),
            Self::Key(command) => command.run(),
            Self::Check(check) => check.run(),
            Self::Policy(command) => command.run(),
            Self::Approvals(list) => list.run(),
            Self::Approve(approve) => approve.run(),
            Self::Reject(decide) => decide.run(Ruling::Reject),
            Self::Withdraw(decide) => decide.run(Ruling::Withdraw),
            Self::Tools(tools) => tools.run(),
            Self::Connect(connect) => connect.run(),
            Self::Disconnect(disconnect) => disconnect.run(),
            Self::Mcp(mcp) => mcp.run(),
            Self::Schema(command) => command.run(),
            Self::Mandate(command) => command.run(),
            Self::Receipt(command) => command.run(),
            Self::ListCommands(list) => list.run(&Self::command()),
            Self::Suspend(switch) => switch.run(true),
            Self::Resume(switch) => switch.run(false),
            Self::Hook(hook) => hook.run(),
            Self::Audit(audit) => audit.run(),
            Self::Investigate(investigate) => investigate.run(),
            Self::Report(report) => report.run(),
            Self::Spend(spend) => spend.run(),
            Self::LegalHold(command) => command.run(),
            Self::Backup(backup) => backup.run(),
            Self::Restore(restore) => restore.run(),
            Self::SigningKey(command) => command.run(),
            Self::Witness(witness) => witness.run(),
            Self::Completions(completions) => completions.run(Self::command()),
        }
    }
}

/// Gives each option its `DOORWARD_*` variable. What to stop, erase or submit has to be typed.
fn with_variables(command: clap::Command) -> clap::Command {
    let targets = command.get_groups().filter(|group| group.get_id() == "target");
    let typed: Vec<_> = targets.flat_map(clap::ArgGroup::get_args).cloned().collect();
    let with_variable =
        |option: clap::Arg| match option.get_long().filter(|_| !typed.contains(option.get_id())) {
            Some(long) => {
                let variable = format!("DOORWARD_{}", long.to_uppercase().replace('-', "_"));
                let option = option.env(variable).hide_env_values(true);
                if option.get_action().takes_values() {
                    option
                } else {
                    option.value_parser(clap::builder::BoolishValueParser::new())
                }
            }
            None => option,
        };
    command.mut_args(with_variable).mut_subcommands(with_variables)
}

fn main() -> ExitCode {
    allocator::tune();
    let matches = with_variables(Command::command()).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    ExitCode::from(command.run().unwrap_or_else(output::report) as u8)
}
