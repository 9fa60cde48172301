//! Wrappers whose own options end where their command starts, such as `timeout` and `uv run`.

use super::wrappers::{HIDDEN, Wrapped, filled, script};
use crate::shell::shape::{ANY, FOUND, LOOSE, Word, is_listed, is_open};
use crate::shell::syntax::tree::is_name;

/// How each wrapper starts, how many operands precede its command, and its options that take a value.
#[rustfmt::skip]
const LAUNCHERS: &[(&str, usize, &str)] = &[
    ("timeout|gtimeout", 1, "-s -k --signal --kill-after"),
    ("env", 0, "-u -C -S -a -P --unset --chdir --split-string --argv0"),
    ("sudo|doas|pkexec|run0", 0, "-u -g -h -p -r -t -C -D -R -T -U --user --group --host --prompt --chdir"),
    ("nice|ionice", 0, "-n -c -p --adjustment --class --classdata"),
    ("nohup|setsid|command|builtin|busybox|unbuffer|chronic|caffeinate|valgrind|fakeroot|noglob", 0, ""),
    ("exec", 0, "-a"),
    ("time", 0, "-f -o --format --output"),
    ("stdbuf", 0, "-i -o -e --input --output --error"),
    ("strace|ltrace", 0, "-e -o -p -s -u -E -P"),
    ("chrt|taskset|chroot", 1, ""),
    ("flock", 1, "-w -E --timeout"),
    ("unshare|nsenter|systemd-run|firejail|prlimit|proxychains|proxychains4|torsocks", 0, "-t -S -G -p -u -f"),
    ("xvfb-run", 0, "-s -n -e -f --server-args"),
    ("watch", 0, "-n --interval"),
    ("xargs", 0, "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs"),
    ("parallel", 0, "-j -n --jobs"),
    ("cross-env|dotenv", 0, "-e"),
    ("npx|pnpx|bunx|uvx", 0, "-p -c --package --call --from --with --python"),
    ("npm|pnpm|yarn|bun exec|x|dlx", 0, "-p -c -w -C --package --call --workspace --prefix --filter"),
    ("uv|poetry|pipenv|pdm|hatch|rye|pixi|pipx run", 0, "-p -C -w --python --with --project --directory --package \
        --extra --group --env-file --spec"),
    ("uv tool run", 0, "-p --python --with --from"),
    ("conda|mamba|micromamba run", 0, "-n -p --name --prefix --cwd"),
    ("bundle|rbenv|pyenv|asdf|mise|composer|opam|stack|cabal exec", 0, ""),
    ("direnv|aws-vault exec", 1, ""),
    ("op|doppler run", 0, ""),
    ("rustup run", 1, ""),
    ("coverage run", 0, "--source --rcfile"),
    ("git bisect run", 0, "-C -c"),
    ("git submodule foreach", 0, "-C -c"),
];

pub(super) fn is_launcher(program: &str) -> bool {
    let mut programs = LAUNCHERS.iter().filter_map(|(start, ..)| start.split(' ').next());
    programs.any(|choices| is_one_of(choices, program))
}

fn is_one_of(choices: &str, word: &str) -> bool {
    choices.split('|').any(|choice| choice == word)
}

/// Reads a wrapper of the table, whose options end where its command starts.
pub(super) fn launched(program: &str, words: &[Word], input: Option<&str>) -> Vec<Wrapped> {
    let rows = LAUNCHERS.iter().filter_map(|(start, operands, valued)| {
        let mut start = start.split(' ');
        is_one_of(start.next()?, program).then_some(())?;
        LauncherCall::read(words, start.collect(), *operands, valued)
    });
    { rows }.next().map_or(Vec::new(), |launch| launch.finish(program, input))
}

struct LauncherCall<'a> {
    options: Vec<(String, &'a str)>,
    steps: Vec<Wrapped>,
    command: &'a [Word],
}

impl<'a> LauncherCall<'a> {
    fn read(
        words: &'a [Word],
        subcommands: Vec<&str>,
        skipped: usize,
        valued: &str,
    ) -> Option<Self> {
        let mut this = Self { options: Vec::new(), steps: Vec::new(), command: &words[1..] };
        let (mut passed, mut after_unknown_option) = (0, false);
        while let [word, rest @ ..] = this.command {
            let shape = word.shape.as_str();
            let may_be_value = std::mem::take(&mut after_unknown_option);
            if shape.contains(LOOSE) && passed >= subcommands.len() {
                this.steps.push(Wrapped::Unknown(HIDDEN));
            }
            if shape.starts_with('-') {
                this.command = rest;
                after_unknown_option = this.option(shape, valued);
            } else if let Some(wanted) = subcommands.get(passed) {
                let is_wanted = is_one_of(wanted, shape);
                (is_wanted || may_be_value).then_some(())?;
                (this.command, passed) = (rest, passed + usize::from(is_wanted));
            } else if passed < subcommands.len() + skipped {
                (this.command, passed) = (rest, passed + 1);
            } else if let Some((name, value)) = shape.split_once('=').filter(|it| is_name(it.0)) {
                this.steps.push(Wrapped::Variable(name.into(), value.into()));
                this.command = rest;
            } else {
                // If that option takes a value after all, the command starts one word later.
                let is_program = |it: &Word| it.is_known() && !it.shape.starts_with('-');
                if may_be_value && rest.first().is_some_and(is_program) {
                    this.steps.push(Wrapped::Command(rest.to_vec()));
                }
                break;
            }
        }
        (passed >= subcommands.len()).then_some(this)
    }

    /// Takes an option and its value. Says whether it is a long one that is not known.
    fn option(&mut self, shape: &'a str, valued: &str) -> bool {
        let (name, attached) = match shape.strip_prefix("--") {
            Some(_) => {
                shape.split_once('=').map_or((shape.into(), None), |(a, b)| (a.into(), Some(b)))
            }
            None => {
                let mut letters = shape.char_indices().skip(1).map(|(at, letter)| {
                    let rest = Some(&shape[at + letter.len_utf8()..]).filter(|it| !it.is_empty());
                    (format!("-{letter}"), rest)
                });
                letters.find(|(name, _)| is_listed(valued, name)).unwrap_or((shape.into(), None))
            }
        };
        let is_valued = is_listed(valued, &name);
        let mut value = attached;
        if let ([next, rest @ ..], true, None) = (self.command, is_valued, attached) {
            (value, self.command) = (Some(next.shape.as_str()), rest);
        }
        self.options.push((name, value.unwrap_or_default()));
        shape.len() > 2 && shape.starts_with("--") && !is_valued && attached.is_none()
    }

    fn value(&self, names: &str) -> Option<&'a str> {
        self.options.iter().rfind(|(name, _)| is_listed(names, name)).map(|(_, value)| *value)
    }

    fn finish(mut self, program: &str, input: Option<&str>) -> Vec<Wrapped> {
        let mut steps = std::mem::take(&mut self.steps);
        let moves = if program == "sudo" { "-D --chdir" } else { "-C --chdir --cwd --directory" };
        steps.splice(0..0, self.value(moves).map(|it| Wrapped::Folder(it.into())));
        let joined = || self.command.iter().map(|it| &*it.shape).collect::<Vec<_>>().join(" ");
        let given = match program {
            "env" => self.value("-S --split-string").map(|it| format!("env {it} {}", joined())),
            "npx" | "npm" => self.value("-c --call").map(str::to_owned),
            "flock" if self.value("-c --command").is_some() => Some(joined()),
            "sudo" if self.command.is_empty() => input.map(str::to_owned),
            "watch" | "git" => Some(joined()),
            _ => None,
        };
        match (given, self.command) {
            (Some(text), _) => steps.push(script(&text)),
            (_, []) => {}
            _ if program == "parallel" => steps.push(Wrapped::Unknown(HIDDEN)),
            _ if program == "xargs" => steps.extend(self.xargs(input)),
            (_, [first, rest @ ..]) => {
                // `npx vercel@latest` runs `vercel`.
                let versioned = first.shape.rsplit_once('@').filter(|it| !it.0.is_empty());
                let first = versioned.map_or(first.clone(), |(name, _)| Word::shaped(name));
                steps.push(Wrapped::Command([&[first], rest].concat()));
            }
        }
        steps
    }

    fn xargs(&self, input: Option<&str>) -> Vec<Wrapped> {
        let is_plain = |input: &&str| !is_open(input) && !input.contains(['\'', '"', '\\']);
        let input =
            input.filter(is_plain).filter(|_| self.value("-a --arg-file -d --delimiter").is_none());
        let old_mark = self.options.iter().find_map(|(name, _)| name.strip_prefix("-i"));
        match self.value("-I -J --replace").or(old_mark) {
            Some(mark) => {
                let lines = input.map(|it| it.lines().map(|it| it.trim().to_owned()).collect());
                let mark = if mark.is_empty() { "{}" } else { mark };
                filled(self.command, mark, &lines.unwrap_or(vec![ANY.into()]))
            }
            None => {
                let more: Vec<_> = match input {
                    Some(input) => input.split_whitespace().map(Word::shaped).collect(),
                    None => vec![Word::shaped(&LOOSE.to_string())],
                };
                // Words that are handed over in batches can each come first.
                let is_batched = self.value("-n -L -s --max-args").is_some()
                    && more.len() > 1
                    && !more.iter().all(|word| word.shape.contains(FOUND));
                let more = if is_batched { vec![Word::shaped(&LOOSE.to_string())] } else { more };
                vec![Wrapped::Command([self.command, &more].concat())]
            }
        }
    }
}
