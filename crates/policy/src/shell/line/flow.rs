//! Lists, pipelines, branches and loops. Where the shell may take either way, both are followed.

use super::state::{Branches, ShellState};
use super::{ASSIGN, LineWalk, Piped, STEP, braces};
use crate::shell::shape::{ANY, LOOSE, Word, is_listed, is_number};
use crate::shell::syntax::tree::{Parts, Statement};

/// A `for` loop with no more values than this is followed for each.
const MAX_ROUNDS: usize = 24;

impl LineWalk {
    pub(super) fn follow(
        &mut self,
        statement: &Statement,
        state: ShellState,
        input: Piped,
    ) -> Branches {
        if !self.spend(STEP) {
            return state.into();
        }
        self.depth += 1;
        let after = self.follow_parts(statement, state, input);
        self.depth -= 1;
        let prints_as_one = match statement {
            Statement::List(statements) => statements.len() == 1,
            other => matches!(other, Statement::Simple { .. } | Statement::Pipeline(_)),
        };
        self.printed.take_if(|_| !prints_as_one);
        after
    }

    fn follow_parts(&mut self, statement: &Statement, state: ShellState, input: Piped) -> Branches {
        match statement {
            Statement::Simple { assignments, words, redirects } => {
                self.simple(assignments, words, redirects, state, input)
            }
            Statement::List(statements) => statements
                .iter()
                .fold(state.into(), |last: Branches, next| self.follow(next, last.either(), input)),
            Statement::Chain(first, others) => {
                let mut last = self.follow(first, state, input);
                for (on_success, next) in others {
                    let Branches { succeeded, failed } = last;
                    last = if *on_success {
                        let next = self.follow(next, succeeded, input);
                        Branches { failed: next.failed.join(&failed), ..next }
                    } else {
                        let next = self.follow(next, failed, input);
                        Branches { succeeded: next.succeeded.join(&succeeded), ..next }
                    };
                }
                last
            }
            Statement::Pipeline(stages) => {
                let (mut piped, mut last) = (input.map(str::to_owned), state.clone());
                for stage in stages {
                    last = self.follow(stage, state.clone(), piped.as_deref()).either();
                    piped = Some(self.printed.clone().unwrap_or(ANY.into()));
                }
                // Some shells run the last stage themselves.
                state.join(&last).into()
            }
            Statement::Not(inner) => self.follow(inner, state, input).either().into(),
            Statement::Subshell(inner) => {
                self.follow(inner, state.clone(), input);
                state.into()
            }
            Statement::If(branches, otherwise) => {
                let (mut untaken, mut ends) = (state, Vec::new());
                for (test, body) in branches {
                    let tested = self.follow(test, untaken, input);
                    ends.push(self.follow(body, tested.succeeded, input).either());
                    untaken = tested.failed;
                }
                let last = self.follow(otherwise, untaken, input).either();
                ends.iter().fold(last, |all, end| all.join(end)).into()
            }
            Statement::While(parts) => self.repeat(state, &mut |this, state| {
                let tested = this.follow(&parts[0], state, input).either();
                tested.join(&this.follow(&parts[1], tested.clone(), input).either())
            }),
            Statement::For { name, values, body } => {
                self.for_each(name, values, body, state, input)
            }
            Statement::Case { words, arms } => {
                words.iter().for_each(|word| drop(self.value(word, &state)));
                let arm =
                    |all: ShellState, arm| all.join(&self.follow(arm, all.clone(), input).either());
                arms.iter().fold(state, arm).into()
            }
            Statement::Test(words) => {
                let values: Vec<_> = words.iter().map(|word| self.value(word, &state)).collect();
                // These take their operands as arithmetic, which can run code.
                let computes = |three: &[String]| {
                    is_listed("-eq -ne -lt -le -gt -ge", &three[1])
                        && !(is_number(&three[0]) && is_number(&three[2]))
                };
                if values.windows(3).any(computes) || values.iter().any(|word| word == "-v") {
                    self.doubt("it computes with a value that is not known");
                }
                state.into()
            }
            Statement::Redirected(inner, redirects) => {
                let text = self.redirect(redirects, &state);
                self.follow(inner, state, text.as_deref().or(input))
            }
        }
    }

    fn for_each(
        &mut self,
        name: &str,
        values: &[Parts],
        body: &Statement,
        state: ShellState,
        input: Piped,
    ) -> Branches {
        let mut values: Vec<_> = values.iter().flat_map(|it| self.words(it, &state)).collect();
        if values.is_empty() || values.len() > MAX_ROUNDS {
            values = vec![Word::shaped(&braces::common_shape(&values))];
        }
        let (mut all, label) = (state, [ASSIGN.to_owned(), format!("{name}=")]);
        for value in &values {
            let shape = value.shape.replace(LOOSE, &ANY.to_string());
            let mut round = |this: &mut Self, mut state: ShellState| {
                this.assign(name, &shape, label.to_vec(), &mut state);
                this.follow(body, state, input).either()
            };
            all = match value.is_known() {
                true => self.after_round(&all, &mut round),
                false => self.repeat(all, &mut round).succeeded,
            };
        }
        all.into()
    }

    /// Follows a loop's body until one more round changes nothing, and keeps that round's commands.
    fn repeat(
        &mut self,
        mut state: ShellState,
        round: &mut dyn FnMut(&mut Self, ShellState) -> ShellState,
    ) -> Branches {
        let before = self.line.commands.len();
        loop {
            let next = self.after_round(&state, round);
            if next == state || !self.spend(STEP) {
                return next.into();
            }
            state = next;
            self.line.commands.truncate(before);
        }
    }

    /// What holds whether a round is skipped, finished or cut short.
    fn after_round(
        &mut self,
        before: &ShellState,
        round: &mut dyn FnMut(&mut Self, ShellState) -> ShellState,
    ) -> ShellState {
        let after = before.join(&round(self, before.clone()));
        self.escaped.iter().fold(after, |after, escaped| after.join(escaped))
    }
}
