//! What a command prints, as a shape, where that can be told beforehand.

use super::listing::FindCommand;
use crate::shell::options::Arguments;
use crate::shell::shape::{FOUND, NAME, SUPPOSED, Word, file_name, is_known, is_listed, is_open};

/// The shape of a list of all variables, by which a search of it is told from others.
pub(in crate::shell) const ENVIRONMENT: &str = "\x04=\x04";
/// Each prints numbers or a plain name.
const NAMERS: &str = "nproc whoami id uname arch hostname seq pgrep pidof uuidgen";
/// Each prints some of the lines that it reads.
const FILTERS: &str = "sort uniq head tail tac grep egrep";

pub(in crate::shell) fn output(
    words: &[Word],
    input: Option<&str>,
    folder: &str,
    project: &str,
) -> Option<String> {
    let shapes: Vec<_> = words.iter().map(|word| word.shape.as_str()).collect();
    let is_text = |words: &[&str]| {
        !words.first().is_some_and(|it| it.starts_with('-')) && !words.concat().contains('\\')
    };
    Some(match shapes[..] {
        ["echo", "-n", ref rest @ ..] | ["echo", ref rest @ ..] if is_text(rest) => rest.join(" "),
        ["printf", "%s\\n" | "%s\\0", ref rest @ ..] => rest.join("\n"),
        ["printf", text] if is_text(&[text]) && !text.contains('%') => text.into(),
        ["cat"] => input?.into(),
        _ if lists_environment(words) => ENVIRONMENT.into(),
        // What these print is evaluated, to set variables.
        ["ssh-agent", ..]
        | ["pyenv" | "rbenv" | "nodenv", "init", ..]
        | ["conda", "shell.bash", "hook"]
        | ["brew", "shellenv"]
        | ["opam" | "fnm", "env", ..] => format!("{SUPPOSED}/bin/true"),
        ["pwd"] => folder.into(),
        ["mktemp"] | ["mktemp", "-d"] => format!("{SUPPOSED}/tmp/tmp.{NAME}"),
        ["date", format] if format.starts_with('+') => date(&format[1..])?,
        ["which", name] | ["command", "-v", name] => format!("{SUPPOSED}/usr/bin/{name}"),
        ["basename", path] if !is_open(path) && !path.ends_with('/') => file_name(path).into(),
        ["basename", path, end] if !is_open(path) => file_name(path).strip_suffix(end)?.into(),
        ["dirname", path] if !is_open(path) && !path.ends_with('/') => {
            path.rsplit_once('/').map_or(".", |(up, _)| if up.is_empty() { "/" } else { up }).into()
        }
        ["git", "rev-parse", "--show-toplevel"] => format!("{SUPPOSED}{project}"),
        ["git", "rev-parse", "--short" | "--abbrev-ref", "HEAD"]
        | ["git", "rev-parse", "HEAD"]
        | ["git", "branch", "--show-current"]
        | ["git", "merge-base" | "describe", ..]
        | ["wc", "-l" | "-c" | "-w"]
        | ["jobs", "-p"] => NAME.into(),
        ["lsof", option, ..] if option.starts_with("-t") => NAME.into(),
        [program, ..] if is_listed(NAMERS, program) && !shapes.concat().contains(['/', '%']) => {
            NAME.into()
        }
        ["find", ..] => Some(FindCommand::read(words)).filter(|it| it.lists)?.found.join("\n"),
        [program, ..] if is_listed("ls git rg", program) || is_listed(FILTERS, program) => {
            names(program, &Arguments::read(words), input)?
        }
        _ => return None,
    })
}

pub(in crate::shell) fn lists_environment(words: &[Word]) -> bool {
    match words {
        [program] => is_listed("env printenv set export", file_name(&program.shape)),
        [program, option] => is_listed("export declare", &program.shape) && option.shape == "-p",
        _ => false,
    }
}

/// The paths that a program lists, or passes on.
fn names(program: &str, arguments: &Arguments, input: Option<&str>) -> Option<String> {
    let operands: Vec<_> = arguments.operands().collect();
    let searches = is_listed("grep egrep rg", program);
    let under = |roots: &[&str]| {
        let each = |root: &&str| match root.contains(FOUND) || file_name(root).contains('.') {
            true if !root.ends_with('.') => root.replace('*', &FOUND.to_string()),
            _ => format!("{root}/{FOUND}"),
        };
        if roots.is_empty() {
            FOUND.into()
        } else {
            roots.iter().map(each).collect::<Vec<_>>().join("\n")
        }
    };
    match (program, &operands[..]) {
        ("ls", roots) if !arguments.has_any("-a -A -l") => Some(under(roots)),
        ("git", ["ls-files", roots @ ..]) => Some(under(roots)),
        ("git", ["diff", ..]) if arguments.has_any("--name-only") => Some(FOUND.into()),
        ("git", ["grep", ..]) if arguments.has_any("-l") => Some(FOUND.into()),
        (_, [_, roots @ ..]) if searches && arguments.has_any("-l") => Some(under(roots)),
        ("grep", [_]) if arguments.has_any("-c") => Some(NAME.into()),
        _ if is_listed(FILTERS, program) && operands.len() == usize::from(searches) => {
            let is_list = |input: &&str| input.lines().all(|line| !is_known(line));
            input.filter(is_list).filter(|_| !arguments.has_any("-o -c")).map(str::to_owned)
        }
        _ => None,
    }
}

fn date(format: &str) -> Option<String> {
    let mut pieces = format.split('%');
    let start = pieces.next()?.to_owned();
    pieces.try_fold(start, |all, piece| {
        Some(format!("{all}{NAME}{}", piece.strip_prefix(|it| "YymdHMSsFTN".contains(it))?))
    })
}
