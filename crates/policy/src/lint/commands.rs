//! Grants of a command that admit any program, since the granted one runs what it is told to.

use super::rules::WrittenCommand;
use super::{LintCheck, Linter, listed};
use crate::file::RuleAction;
use crate::syntax::mistake::quoted;

/// They run the code or the script that their arguments give. A script that is named fixes that.
const INTERPRETERS: &str = "sh bash dash zsh ksh fish csh tcsh ash pwsh powershell cmd python pypy ipython node nodejs \
    ruby perl php lua luajit tclsh Rscript R julia java osascript awk gawk mawk sed gdb expect";

/// They run another command that stands anywhere among their arguments.
const LAUNCHERS: &str = "env xargs sudo doas su nohup nice ionice timeout setsid stdbuf watch time strace ltrace chroot \
    unshare nsenter flock script eval exec command busybox parallel ssh find fd tar zip rsync make vi vim nvim emacs npx uvx bunx";

/// Each runs any program while its subcommand is open, and with the subcommands that follow it.
const SUITES: &[(&str, &str)] = &[
    (
        "git",
        "config rebase bisect submodule difftool mergetool filter-branch clone fetch pull push ls-remote grep",
    ),
    ("cargo", "run install"),
    ("go", "run install generate"),
    ("npm", "exec x install i"),
    ("pnpm", "exec dlx add install"),
    ("yarn", "exec dlx add"),
    ("bun", "run x add"),
    ("deno", "run eval"),
    ("pip", "install"),
    ("pipx", "run install"),
    ("uv", "run tool"),
    ("poetry", "run"),
    ("conda", "run"),
    ("bundle", "exec"),
    ("docker", "run exec"),
    ("podman", "run exec"),
    ("kubectl", "run exec"),
];

/// Whether a grant of `words` lets the agent choose what runs.
pub(crate) fn admits_any_program(words: &[String]) -> bool {
    let WrittenCommand { program, arguments, is_open } = WrittenCommand::new(words);
    let unversioned = program
        .trim_end_matches(".exe")
        .trim_end_matches(|it: char| it == '.' || it.is_ascii_digit());
    let is_in = |list: &str| list.split_whitespace().any(|listed| listed == unversioned);
    let first_word = arguments.iter().find(|word| !word.starts_with('-'));
    let runs = |(_, runners): &(&str, &str)| {
        first_word.is_none_or(|word| runners.split(' ').any(|runner| runner == word))
    };
    program == "*"
        || is_open
            && (is_in(LAUNCHERS)
                || is_in(INTERPRETERS) && first_word.is_none()
                || SUITES.iter().find(|(name, _)| *name == unversioned).is_some_and(runs))
}

impl Linter<'_> {
    pub(super) fn check_commands(&mut self) {
        for role in &self.roles {
            let grants =
                role.written.exec.iter().zip(role.section.at(role.name).at("exec").items());
            for (words, spot) in grants.filter(|(words, _)| admits_any_program(words)) {
                let granted = WrittenCommand::new(words);
                let is_stopped = self.rules.iter().any(|rule| {
                    let written = rule.written;
                    rule.is_enforced()
                        && matches!(
                            written.action,
                            Some(RuleAction::Deny | RuleAction::RequireApproval)
                        )
                        && written.when.is_none()
                        && written.matches.is_none()
                        && written
                            .roles
                            .as_ref()
                            .is_none_or(|it| it.iter().any(|it| it == role.name))
                        && listed(&written.exec)
                            .iter()
                            .any(|it| WrittenCommand::of_rule(it).contains(&granted))
                });
                let why = match granted.program {
                    _ if is_stopped => continue,
                    "*" => String::new(),
                    program => format!(", since {} runs what its arguments name", quoted(program)),
                };
                let mistake = spot.mistake(format!(
                    "the grant {} admits any program{why}",
                    quoted(&words.join(" "))
                ));
                let help = "name the subcommand or script before `...`, list whole commands, or hold it with a rule";
                self.found.push((LintCheck::AnyProgram, mistake.help(help)));
            }
        }
    }
}
