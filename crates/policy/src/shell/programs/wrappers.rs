//! Programs that run another command, and where among their arguments it stands.

use super::code;
use super::launchers::{is_launcher, launched};
use super::listing::FindCommand;
use super::unversioned;
use crate::data::name::glob;
use crate::shell::options::Arguments;
use crate::shell::shape::{ANY, LOOSE, Word, file_name, is_known, is_listed};

const SHELLS: &str = "sh bash dash zsh ksh ash";
const OTHER_SHELLS: &str = "fish csh tcsh pwsh powershell powershell.exe cmd.exe nu";
pub(super) const INTERPRETERS: &str = "python pypy node ruby perl php";
/// Git runs the value of a setting whose name fits one of these.
const GIT_COMMANDS: &str =
    "*pager* *editor *command *.cmd *.external *.helper core.fsmonitor *.textconv *.program";
pub(super) const HIDDEN: &str = "it runs commands that are not known until then";

/// What a wrapper does, in order.
pub(in crate::shell) enum Wrapped {
    Folder(String),
    Variable(String, String),
    Command(Vec<Word>),
    /// A shell line, and the shapes of its `$0`, `$1` and so on.
    Script(String, Vec<String>),
    Unknown(&'static str),
}

pub(crate) fn is_wrapper(program: &str) -> bool {
    is_launcher(program)
        || [SHELLS, INTERPRETERS, "find eval trap su script"]
            .iter()
            .any(|list| is_listed(list, unversioned(program)))
}

pub(in crate::shell) fn wrapped(words: &[Word], input: Option<&str>) -> Vec<Wrapped> {
    let program = unversioned(file_name(&words[0].shape));
    let scripts =
        |options| -> Vec<_> { Arguments::read(words).values(options).map(script).collect() };
    match program {
        "find" => find(words),
        "awk" | "gawk" | "mawk" => words.iter().flat_map(|it| code::commands(&it.shape)).collect(),
        "source" | "." => {
            Vec::from_iter(words.get(1).and_then(|file| from_file(&file.shape, input)))
        }
        "trap" => {
            let action = words[1..].iter().find(|word| !word.shape.starts_with('-'));
            action.map_or(Vec::new(), |it| vec![script(&it.shape)])
        }
        "su" | "runuser" | "script" | "nix-shell" => scripts("-c --command --run"),
        "command" if words.get(1).is_some_and(|it| is_listed("-v -V", &it.shape)) => Vec::new(),
        "git" => git(words).into_iter().chain(launched(program, words, input)).collect(),
        _ if is_listed(SHELLS, program) => Vec::from_iter(shell(words, input)),
        _ if is_listed(OTHER_SHELLS, program) => {
            vec![Wrapped::Unknown("it is another kind of shell")]
        }
        _ if is_listed(INTERPRETERS, program) => interpreter(words, input),
        _ => match program.strip_prefix("git-") {
            Some(name) => {
                vec![Wrapped::Command([&["git", name].map(Word::literal), &words[1..]].concat())]
            }
            None => launched(program, words, input),
        },
    }
}

/// The file of code that the command runs.
pub(in crate::shell) fn script_file(words: &[Word]) -> Option<&str> {
    let program = unversioned(file_name(&words[0].shape));
    let runs_file = [SHELLS, INTERPRETERS, "source ."].iter().any(|it| is_listed(it, program));
    let mut shapes = words.iter().map(|word| word.shape.as_str());
    if runs_file { shapes.skip(1).find(|it| !it.starts_with('-')) } else { shapes.next() }
}

pub(super) fn script(shape: &str) -> Wrapped {
    Wrapped::Script(shape.to_owned(), Vec::new())
}

fn shell(words: &[Word], input: Option<&str>) -> Option<Wrapped> {
    let (mut rest, mut letters) = (&words[1..], String::new());
    while let [option, after @ ..] = rest
        && option.shape.starts_with(['-', '+'])
    {
        let is_long = option.shape.starts_with("--");
        letters += if is_long { "" } else { &option.shape };
        let values = match is_long {
            true => usize::from(is_listed("--rcfile --init-file", &option.shape)),
            false => option.shape.matches(['o', 'O']).count(),
        };
        rest = after.get(values..).unwrap_or_default();
    }
    let shapes: Vec<_> = rest.iter().map(|word| word.shape.clone()).collect();
    match shapes.split_first() {
        _ if !is_known(&letters) || letters.contains('O') => Some(Wrapped::Unknown(HIDDEN)),
        _ if letters == "-n" => None,
        Some((text, arguments)) if letters.contains('c') => {
            Some(Wrapped::Script(text.clone(), arguments.to_vec()))
        }
        Some((file, _)) if !letters.contains('s') => from_file(file, input),
        _ => input.map(script),
    }
}

/// A script on disk is not read, but one that comes down a pipe must be known.
fn from_file(file: &str, input: Option<&str>) -> Option<Wrapped> {
    if file == "/dev/stdin" {
        return input.map(script);
    }
    let is_piped = file.starts_with("/dev/") || file.starts_with("/proc/");
    (is_piped || file.starts_with(ANY) && !file.contains('/') || file == LOOSE.to_string())
        .then_some(Wrapped::Unknown(HIDDEN))
}

fn interpreter(words: &[Word], input: Option<&str>) -> Vec<Wrapped> {
    let is_unknown = |code: &str| code.contains(ANY) && code.trim().chars().all(|it| it == ANY);
    let hidden = |is_hidden: bool| Vec::from_iter(is_hidden.then_some(Wrapped::Unknown(HIDDEN)));
    for (at, word) in words.iter().enumerate().skip(1) {
        match (word.shape.as_str(), words.get(at + 1)) {
            ("-m", Some(_)) => return vec![Wrapped::Command(words[at + 1..].to_vec())],
            (
                "-c" | "-e" | "-r" | "-p" | "-E" | "-pe" | "-ne" | "--eval",
                Some(Word { shape, .. }),
            ) => {
                return if is_unknown(shape) { hidden(true) } else { code::commands(shape) };
            }
            ("-", _) => break,
            (option, _) if option.starts_with('-') => {}
            (file, _) => return hidden(file.starts_with("/dev/fd/")),
        }
    }
    hidden(input.is_some_and(is_unknown))
}

fn find(words: &[Word]) -> Vec<Wrapped> {
    let find = FindCommand::read(words);
    let mut all = Vec::new();
    if words.iter().any(|word| word.shape.contains(LOOSE)) {
        all.push(Wrapped::Unknown(HIDDEN));
    }
    all.extend(find.commands.iter().take(16).flat_map(|it| filled(it, "{}", &find.found)));
    all.extend((find.commands.len() > 16).then_some(Wrapped::Unknown(HIDDEN)));
    all
}

/// The command once for each of the `values`, which takes the place of `mark`.
pub(super) fn filled(command: &[Word], mark: &str, values: &[String]) -> Vec<Wrapped> {
    const MAX_BYTES: usize = 64 << 10;
    let marks: usize = command.iter().map(|word| word.shape.matches(mark).count()).sum();
    let size: usize = command.iter().map(|word| word.shape.len() + 1).sum();
    if values.iter().map(|value| size + marks * value.len()).sum::<usize>() > MAX_BYTES {
        return vec![Wrapped::Unknown("it does too much to follow")];
    }
    let fill = |value: &String| {
        let words = command.iter().map(|word| Word::shaped(&word.shape.replace(mark, value)));
        Wrapped::Command(words.collect())
    };
    values.iter().map(fill).collect()
}

/// The commands in Git's settings and options.
fn git(words: &[Word]) -> Vec<Wrapped> {
    let (arguments, mut all) = (Arguments::read(words), Vec::new());
    let subcommand = arguments.operands().next().unwrap_or_default();
    let before = words.iter().take_while(|word| word.shape != subcommand).count();
    for setting in Arguments::read(&words[..before]).values("-c --config-env") {
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        let name = name.to_ascii_lowercase();
        let steers =
            ["alias.", "include", "help.autocorrect", "core.hookspath", "remote.", "filter."];
        if !is_known(&name) || steers.iter().any(|start| name.starts_with(start)) {
            all.push(Wrapped::Unknown("it changes what Git's commands do"));
        } else if GIT_COMMANDS.split(' ').any(|pattern| glob(pattern, &name)) {
            all.push(script(value.trim_start_matches('!')));
        }
    }
    let options = if is_listed("rebase difftool", subcommand) { "-x --exec --extcmd" } else { "" };
    all.extend(arguments.values(options).map(script));
    all.extend(arguments.values("--upload-pack --receive-pack").map(script));
    all
}
