//! Follows a line as the shell would, without running it, and lists every command that it may run.

mod braces;
mod builtins;
mod expand;
mod flow;
mod state;

use std::rc::Rc;

pub(super) use self::state::Folders;
use self::state::{Branches, ShellState};
use super::command::ShellCommand;
use super::path;
use super::programs::files::SEARCHERS;
use super::programs::output::{ENVIRONMENT, lists_environment, output};
use super::shape::{ANY, LOOSE, Word, is_known, is_listed, is_mark};
use super::syntax;
use super::syntax::tree::{Assignment, Parts, Redirection, written};

/// Redirections and assignments are judged as commands with these names.
pub(crate) const READ: &str = "<";
pub(crate) const WRITE: &str = ">";
pub(crate) const ASSIGN: &str = "export";

const MAX_BYTES: usize = 256 << 10;
const MAX_COMMANDS: usize = 500;
/// How many commands may lie one within another, through wrappers.
const MAX_WRAPPERS: usize = 8;
const MAX_DEPTH: usize = 96;
/// The work that one line may cause, counted as bytes of text. A statement counts as `STEP`.
const MAX_WORK: usize = 2 << 20;
const STEP: usize = 128;
#[derive(Default)]
pub(crate) struct ShellLine {
    pub commands: Vec<ShellCommand>,
    /// Why the line may run something that is not among `commands`.
    pub unclear: Option<Unclear>,
}

#[derive(Clone, Copy)]
pub(crate) struct Unclear {
    pub why: &'static str,
    /// The command that runs what is not known, if the line's own commands are all known.
    pub within: Option<usize>,
}

impl ShellLine {
    /// `project` and `folder` are where the work lies and where the line starts.
    pub fn parse(source: &str, project: Option<&str>, folder: Option<&str>) -> Self {
        let (mut walk, state) = LineWalk::new(project, folder);
        if source.len() > MAX_BYTES {
            walk.doubt("it is too long");
            return walk.line;
        } else if source.contains(|it| it == '\0' || is_mark(it)) {
            walk.doubt("it has a control character");
        }
        walk.script(source, state, None);
        walk.line
    }

    /// The first command is `argv` itself.
    pub fn of_argv(argv: &[&str], project: Option<&str>, folder: Option<&str>) -> Self {
        let (mut walk, state) = LineWalk::new(project, folder);
        let words = argv.iter().map(|word| Word::literal(word)).collect();
        walk.run(words, None, state, Some(&ANY.to_string()));
        if let (Some(unclear), false) = (&mut walk.line.unclear, walk.line.commands.is_empty()) {
            unclear.within.get_or_insert(0);
        }
        walk.line
    }
}

/// What a command reads from a pipe or a here-document, as a shape.
type Piped<'a> = Option<&'a str>;

struct LineWalk {
    line: ShellLine,
    project: Rc<str>,
    /// The commands that run the present one, the outermost first.
    wrappers: Vec<usize>,
    /// What the statement that was followed last prints, if that is known.
    printed: Option<String>,
    /// What held at each `break` and `continue` so far.
    escaped: Option<ShellState>,
    work: usize,
    depth: usize,
}

impl LineWalk {
    fn new(project: Option<&str>, folder: Option<&str>) -> (Self, ShellState) {
        let project: Rc<str> = path::project(project).into();
        let state = ShellState::new(path::resolve(folder.unwrap_or("."), &project, &project));
        let line = ShellLine::default();
        (
            Self {
                line,
                project,
                wrappers: Vec::new(),
                printed: None,
                escaped: None,
                work: 0,
                depth: 0,
            },
            state,
        )
    }

    fn script(&mut self, source: &str, state: ShellState, input: Piped) -> Branches {
        if !self.spend(source.len()) {
            return state.into();
        }
        let (statement, fault) = syntax::parse(source);
        fault.into_iter().for_each(|why| self.doubt(why));
        self.follow(&statement, state, input)
    }

    fn simple(
        &mut self,
        assignments: &[Assignment],
        parts: &[Parts],
        redirects: &[Redirection],
        mut state: ShellState,
        input: Piped,
    ) -> Branches {
        let words = self.arguments(parts, &state);
        let text = self.redirect(redirects, &state);
        for Assignment { name, appends, value } in assignments {
            let start = if *appends { state.get(name) } else { String::new() };
            let shape = start + &self.value(value, &state);
            let label = vec![ASSIGN.into(), format!("{name}={}", written(value))];
            let mut after = state.clone();
            self.assign(name, &shape, label, &mut after);
            match words.first() {
                None => state = after,
                Some(program) if program.text == "read" && name == "IFS" => {}
                // It holds for this command alone, but that may be a shell.
                Some(_) => state.forget(name),
            }
        }
        let label = parts.iter().map(|word| written(word)).collect();
        let after = self.run(words, Some(label), state, text.as_deref().or(input));
        let is_diverted = |it: &Redirection| matches!(it, Redirection::Descriptor);
        self.printed.take_if(|_| redirects.iter().any(is_diverted));
        after
    }

    /// Lists the files, and gives what becomes the input.
    fn redirect(&mut self, redirects: &[Redirection], state: &ShellState) -> Option<String> {
        let mut input = None;
        for redirect in redirects {
            let (sign, file) = match redirect {
                Redirection::Descriptor => continue,
                Redirection::Text { text, is_input } => {
                    let text = self.value(text.get().map_or(&[], Vec::as_slice), state);
                    input = is_input.then_some(text).or(input);
                    continue;
                }
                Redirection::Read { file, is_input } => {
                    input = is_input.then(|| ANY.into()).or(input);
                    (READ, file)
                }
                Redirection::Write(file) => (WRITE, file),
            };
            for word in self.words(file, state).into_iter().filter(|it| it.shape != "/dev/null") {
                let label = vec![sign.into(), written(file)];
                self.add(vec![Word::literal(sign), word], Some(label), state, None);
            }
        }
        input
    }

    /// Lists the command and whatever it runs in turn.
    fn run(
        &mut self,
        words: Vec<Word>,
        label: Option<Vec<String>>,
        state: ShellState,
        input: Piped,
    ) -> Branches {
        self.printed = None;
        let Some(program) = words.first() else { return state.into() };
        if program.shape.contains(LOOSE) || !is_known(super::shape::file_name(&program.shape)) {
            self.doubt("the name of a program is computed");
            return state.into();
        }
        let Some(position) = self.add(words.clone(), label, &state, input) else {
            return state.into();
        };
        if input == Some(ENVIRONMENT) && is_listed(SEARCHERS, &program.shape) {
            let source = self.line.commands.iter_mut().rfind(|it| lists_environment(&it.words));
            source.into_iter().for_each(|source| source.is_searched = true);
        }
        self.wrappers.push(position);
        let after = self.carry_out(&words, state.clone(), input);
        self.wrappers.pop();
        self.printed = output(&words, input, &state.get("PWD"), &self.project);
        after
    }

    fn add(
        &mut self,
        words: Vec<Word>,
        label: Option<Vec<String>>,
        state: &ShellState,
        input: Piped,
    ) -> Option<usize> {
        let folders: usize = state.folders.iter().map(|it| 1 + it.len() / 64).sum();
        let size =
            words.iter().map(|word| word.shape.len() + word.text.len() / 8 + 2 * STEP * folders);
        let size = size.sum::<usize>() + input.map_or(0, str::len);
        // The first command is judged whatever its size.
        if !self.spend(size) && !self.line.commands.is_empty() {
            return None;
        }
        let origin = self.wrappers.is_empty().then(|| label.unwrap_or_default());
        let (folders, project) = (state.folders.clone(), self.project.clone());
        self.line.commands.push(ShellCommand::new(words, origin, input, folders, project));
        Some(self.line.commands.len() - 1)
    }

    /// Whether there is room for this much more.
    fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        let has_room = self.work <= MAX_WORK
            && self.line.commands.len() < MAX_COMMANDS
            && self.wrappers.len() <= MAX_WRAPPERS
            && self.depth <= MAX_DEPTH;
        if !has_room {
            self.doubt("it does too much to follow");
        }
        has_room
    }

    fn doubt(&mut self, why: &'static str) {
        let within = self.wrappers.last().copied();
        if self.line.unclear.is_none_or(|earlier| earlier.within.is_some() && within.is_none()) {
            self.line.unclear = Some(Unclear { why, within });
        }
    }
}
