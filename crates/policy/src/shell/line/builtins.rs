//! What a command does to the shell that runs it, and the commands that it runs in turn.

use super::expand::DECLARERS;
use super::state::{Branches, ShellState};
use super::{ASSIGN, LineWalk, Piped, STEP};
use crate::shell::path;
use crate::shell::programs::wrappers::{self, Wrapped};
use crate::shell::shape::{ANY, FOUND, LOOSE, Word, file_name, is_known, is_listed, is_open};
use crate::shell::syntax::tree::is_name;

/// Programs run what these variables hold.
const HOLD_COMMANDS: &str = "PAGER EDITOR VISUAL GIT_PAGER GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_SSH_COMMAND \
    GIT_EXTERNAL_DIFF GIT_ASKPASS PROMPT_COMMAND";
/// These change what other words mean.
const STEER: &str =
    "BASH_ENV BASHOPTS CDPATH GLOBIGNORE PS4 GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS";

impl LineWalk {
    /// Lists `NAME=VALUE` as a command, and sets the variable.
    pub(super) fn assign(
        &mut self,
        name: &str,
        shape: &str,
        label: Vec<String>,
        state: &mut ShellState,
    ) {
        let mut word = Word::shaped(&format!("{name}={shape}"));
        if !word.is_known() {
            word.text = label.last().cloned().unwrap_or(word.text);
        }
        if let Some(at) = self.add(vec![Word::literal(ASSIGN), word], Some(label), state, None) {
            self.wrappers.push(at);
            self.set(name, shape, state);
            self.wrappers.pop();
        }
    }

    fn set(&mut self, name: &str, shape: &str, state: &mut ShellState) {
        if is_listed(HOLD_COMMANDS, name) {
            self.nested_script(shape, state.without_values(), None);
        } else if is_listed(STEER, name) {
            self.doubt("it sets a variable that changes how commands are read");
        }
        // Each variable makes later branches dearer.
        if self.spend(16 * STEP) {
            state.set(name, shape);
        }
    }

    pub(super) fn carry_out(
        &mut self,
        words: &[Word],
        state: ShellState,
        input: Piped,
    ) -> Branches {
        let shapes: Vec<_> = words.iter().map(|word| word.shape.as_str()).collect();
        let mut state = state;
        let operands = || shapes[1..].iter().copied().filter(|it| !it.starts_with(['-', '+']));
        match shapes[..] {
            ["cd" | "pushd" | "popd", ..] => return self.change_folder(&shapes, state),
            ["exit", ..] if shapes.len() <= 2 => state.has_ended = true,
            ["break" | "continue", ..] => {
                self.escaped =
                    Some(self.escaped.iter().fold(state.clone(), |all, it| all.join(it)));
            }
            ["mkdir", "-p", folder] | ["mkdir", folder]
                if shapes.len() == 3 || !folder.contains('/') =>
            {
                state.made = Some(state.moved(folder, &self.project).folders);
            }
            ["eval", "--", ref rest @ ..] | ["eval", ref rest @ ..] => {
                return self.nested_script(&rest.join(" "), state, input);
            }
            ["command" | "builtin", next, ..] if !next.starts_with('-') => {
                return self.run(words[1..].to_vec(), None, state, input);
            }
            [declarer, ..] if is_listed(DECLARERS, declarer) => {
                let is_plain = |it: &&str| !it.starts_with('-') || is_listed("-x -p -g --", it);
                if !shapes.iter().all(is_plain) {
                    self.doubt("it gives a variable a special meaning");
                }
                for word in operands() {
                    match word.split_once('=') {
                        Some((name, value)) if is_name(name) => {
                            self.set(name, value, &mut state);
                            // One is refused outside a function; the other makes later ones fail.
                            if declarer == "readonly" {
                                self.doubt("it gives a variable a special meaning");
                            } else if declarer == "local" {
                                state.forget(name);
                            }
                        }
                        _ if is_name(word) => {}
                        _ => self.doubt("the name of a variable is computed"),
                    }
                }
            }
            ["read", "-r", name] | ["read", name] if is_name(name) => {
                let line =
                    input.map(str::trim_end).filter(|it| it.contains(FOUND) && !it.contains('\n'));
                self.set(name, line.unwrap_or(&ANY.to_string()), &mut state);
            }
            ["read" | "unset" | "getopts" | "mapfile" | "readarray" | "wait", ..]
            | ["printf", "-v", ..] => {
                let is_odd = |it: &&str| it.contains('[') || is_open(it) && shapes[0] != "wait";
                if shapes.iter().any(is_odd) || shapes.contains(&"-C") {
                    self.doubt("the name of a variable is computed");
                }
                operands().filter(|it| is_name(it)).for_each(|name| state.forget(name));
            }
            ["printf", option, ..] if option.starts_with("-v") => {
                self.doubt("the name of a variable is computed")
            }
            ["shift" | "set", ..] => {
                let given = (1..10).map(|it| it.to_string()).chain(["@".into(), "*".into()]);
                for name in given.filter(|name| state.is_set(name)).collect::<Vec<_>>() {
                    state.set(&name, &LOOSE.to_string());
                }
            }
            ["shopt", "-s", ..] if operands().all(|it| is_listed("globstar nullglob", it)) => {}
            ["alias" | "let" | "enable" | "shopt" | "fc", _, ..] | ["hash", "-p", ..] => {
                self.doubt("it changes how commands are read");
            }
            _ => self.unwrap(words, &state, input),
        }
        state.into()
    }

    fn change_folder(&mut self, shapes: &[&str], mut state: ShellState) -> Branches {
        let is_option = |it: &&&str| is_listed("-L -P -e --", it);
        let mut succeeded = match (shapes[0], shapes[1..].iter().find(|it| !is_option(it))) {
            ("popd", None) => state.moved_to(state.pushed.clone()),
            ("cd", None) => state.moved(&state.get("HOME"), &self.project),
            ("cd", Some(&"-")) => state.moved_to(state.previous.clone()),
            ("cd" | "pushd", Some(target)) if !target.starts_with(['-', '+']) => {
                state.moved(target, &self.project)
            }
            _ => state.moved_to(None),
        };
        if shapes[0] != "cd" {
            succeeded.pushed = (shapes[0] == "pushd").then(|| state.folders.clone());
        }
        let is_there =
            |folder: &String| folder == "/tmp" || path::below(&self.project, folder).is_some();
        let cannot_fail = shapes == ["cd", ".."]
            || state.made.as_ref() == Some(&succeeded.folders)
            || shapes.len() == 2 && succeeded.folders.iter().all(is_there);
        state.has_ended |= cannot_fail;
        Branches { succeeded, failed: state }
    }

    fn unwrap(&mut self, words: &[Word], outer: &ShellState, input: Piped) {
        if wrappers::script_file(words).is_some_and(|file| self.was_downloaded(file)) {
            self.doubt("it runs a file that the line downloads");
        }
        let mut state = outer.clone();
        for wrapped in wrappers::wrapped(words, input) {
            match wrapped {
                Wrapped::Folder(folder) => state = state.moved(&folder, &self.project),
                Wrapped::Variable(name, value) => {
                    self.assign(&name, &value, Vec::new(), &mut state)
                }
                Wrapped::Command(inner) => drop(self.run(inner, None, state.clone(), input)),
                Wrapped::Script(script, arguments) => {
                    let loose = LOOSE.to_string();
                    let mut fresh = state.without_values();
                    for (number, word) in arguments.iter().enumerate().take(10) {
                        fresh.set(&number.to_string(), word);
                    }
                    fresh.set("@", if let [_, only] = &arguments[..] { only } else { &loose });
                    self.nested_script(&script, fresh, input.filter(|it| *it != script));
                }
                Wrapped::Unknown(why) => self.doubt(why),
            }
        }
    }

    fn was_downloaded(&self, file: &str) -> bool {
        let earlier = self.line.commands.iter().rev().skip(1);
        let mut downloads = earlier.filter(|it| is_listed("curl wget", it.program()));
        let names_it = |word: &Word| file_name(&word.shape) == file_name(file);
        is_known(file) && downloads.any(|download| download.words.iter().any(names_it))
    }

    fn nested_script(&mut self, shape: &str, state: ShellState, input: Piped) -> Branches {
        if is_open(shape) || shape.contains(FOUND) {
            self.doubt("it runs commands that are not known until then");
        }
        self.script(shape, state, input)
    }
}
