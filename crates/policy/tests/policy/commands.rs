//! Rules on commands, however a line spells them.

use doorward_policy::Kind;
use doorward_value::json;

use crate::support::{Gate, mistakes};

fn coder(grants: &str, rules: &str) -> Gate {
    Gate::new(&format!(
        "tools: {{Bash: {{shell: command}}}}\nroles: {{all: {{tools: [Bash], exec: {grants}}}}}\n\
         agents: {{bot: {{role: all}}}}\nrules: {rules}"
    ))
}

fn denying(patterns: &str) -> Gate {
    coder("[['*', '...']]", &format!("[{{name: no, exec: {patterns}, action: deny}}]"))
}

#[track_caller]
fn expect(gate: &mut Gate, verdict: &str, lines: &[&str]) {
    for line in lines {
        let objection = gate.attempt(Kind::Tool, "Bash", &json!({"command": line}).to_string());
        let got = objection.as_ref().map_or("allow", |it| it.verdict.as_str());
        assert_eq!(got, verdict, "{line:.200}: {objection:?}");
    }
}

#[test]
fn a_rule_holds_however_the_command_is_spelt() {
    let mut gate = denying("[[git, commit, '...'], [git, push, '...']]");
    let denied = [
        "git -C sub commit",
        "git -c k=v --no-pager --git-dir=x push",
        "/usr/lib/git-core/git-push",
        "timeout -s KILL 5 nice -n5 nohup command git push",
        "sudo -u ana -- env -i A=1 git push",
        "env -S 'git push'",
        "time -p git push",
        "time -f %e git push",
        "echo push | xargs git",
        "echo origin | xargs -I{} git push {}",
        "find . -name .git -execdir git push \\;",
        "bash -o pipefail -ec 'true; sh -c \"git push\"'",
        "sh -c 'git \"$1\"' _ push",
        "bash <<'E'\ngit push\nE",
        "eval git push",
        "trap 'git push' EXIT",
        "uv run --with x --unheard-of value git push",
        "npx -c 'git push'",
        "git rebase -x 'git push' main",
        "GIT_PAGER='git push' git log",
        "g=git; $g pu''sh",
        "for c in status push; do git $c; done",
        "git {push,origin}",
        "git $(echo push)",
        "git >log push",
        "f() { git push; }; f",
    ];
    expect(&mut gate, "deny", &denied);
    let held = [
        "git $x",
        "git -C $x status",
        "git pus?",
        "c=status; true || c=push; git $c",
        "c=status; read c; git $c",
        "IFS=x; c=pushx; git $c",
        "cat list | xargs git",
        "bash -c \"$x\"",
        "cat script | sh",
        "timeout $x ls",
        "alias ls='git push'",
    ];
    expect(&mut gate, "hold", &held);
    let allowed = [
        "git -C push status",
        "git --no-pager log push",
        "git -C \"$x\" log $y",
        "echo git push; command -v git push",
        "c=status; git $c",
    ];
    expect(&mut gate, "allow", &allowed);
    let exec = |argv: &[&str]| json!({"command": argv}).to_string();
    assert_eq!(gate.code(Kind::Exec, "sh", &exec(&["sh", "-c", "git -C a push"])), "rule_denied");
    assert_eq!(gate.code(Kind::Exec, "sh", &exec(&["sh", "-c", "git status"])), "allow");
}

#[test]
fn a_rules_options_count_in_any_order_and_spelling() {
    let mut gate = denying(
        "[[rm, -rf, '...'], [git, push, --force, '...'], [kubectl, -n, live, '...'], [npm, test]]",
    );
    let denied = [
        "rm -fr a",
        "rm a -v --recursive -f",
        "git push origin -uf",
        "git push --forc",
        "kubectl get pods --namespace=live",
        "npm --prefix web test",
    ];
    expect(&mut gate, "deny", &denied);
    expect(&mut gate, "hold", &["rm -r $x", "rm *", "npm test $x"]);
    expect(
        &mut gate,
        "allow",
        &["rm -r a", "rm -r -- -f", "kubectl -n test get pods", "npm test a"],
    );
}

#[test]
fn a_grant_is_of_what_is_written_and_covers_what_that_runs() {
    let mut gate = coder("[[bash, -c, '...'], [ls, '*.rs'], [git, status]]", "[]");
    expect(&mut gate, "allow", &["bash -c 'make'", "bash -c \"$x\"", "ls *.rs"]);
    expect(&mut gate, "deny", &["timeout 5 git status", "git -c core.fsmonitor=x status"]);
}

#[test]
fn a_reason_names_the_part_and_quotes_only_well_known_words() {
    let mut gate = denying("[[git, push, '...'], nightjar]");
    for (line, start) in [
        ("ls && git -C nightjar push", "Part 2 of 2 of this line (`git push`): The rule `no`"),
        ("timeout 5 git push; ls", "Part 1 of 2 of this line (which runs `git push`)"),
        ("ls; nightjar", "Part 2 of 2 of this line: "),
        ("ls; git $nightjar", "Part 2 of 2 of this line (`git`) cannot be judged"),
        ("cat nightjar | sh", "Part 2 of 2 of this line (`sh`) cannot be judged"),
    ] {
        let reason = gate.objection("Bash", &json!({"command": line}).to_string()).reason;
        assert!(reason.starts_with(start) && !reason.contains("nightjar"), "{reason}");
    }
}

#[test]
fn a_hostile_line_is_held() {
    let nested = |open: &str, close: &str| format!("{}ls{}", open.repeat(5000), close.repeat(5000));
    let lines = [
        nested("$(", ")"),
        nested("\"${a:-", "}\""),
        nested("{ ", "; }"),
        nested("eval ", ""),
        nested("env ", ""),
        nested("cat <<E\n$(", ")\nE\n"),
        format!("git {}", "{a,b}".repeat(5000)),
        format!("a=x; {} git $a", "a=$a$a$a$a; ".repeat(200)),
        format!("{}ls{}", "for a in 1 2 3 4 5 6 7 8; do ".repeat(12), "; done".repeat(12)),
        format!("{}ls{}", "while a=x$a; do ".repeat(20), "; done".repeat(20)),
        "x='eval $x'; eval $x".into(),
    ];
    expect(&mut denying("[[git, push]]"), "hold", &lines.each_ref().map(String::as_str));
}

#[test]
fn an_approval_must_bind_what_is_judged() {
    let said = mistakes("tools: {Bash: {shell: command, unbound: [command]}}");
    assert!(said.contains("an approval must bind `command`"), "{said}");
}
