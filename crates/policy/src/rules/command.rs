//! Command lines, as grants and rules describe them.

use doorward_value::Value;

use crate::call::Call;
use crate::data::name;
use crate::shell::{Arguments, Certainty, ShellCommand, Word};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

pub(crate) const FURTHER_ARGUMENTS: &str = "...";

/// An exact argv, or the start of one.
#[derive(Debug)]
pub(crate) struct CommandPattern {
    program: String,
    arguments: Vec<String>,
    open_ended: bool,
}

impl CommandPattern {
    pub fn compile(argv: &[String], spot: Spot) -> Result<Self, Mistake> {
        Self::parse(argv).map_err(|why| spot.mistake(why))
    }

    pub fn parse(argv: &[String]) -> Result<Self, &'static str> {
        let open_ended = argv.last().is_some_and(|last| last == FURTHER_ARGUMENTS);
        let fixed = &argv[..argv.len() - usize::from(open_ended)];
        if fixed.iter().any(|word| word == FURTHER_ARGUMENTS) {
            return Err("`...` can only be the last word of a command");
        }
        let (program, arguments) = fixed.split_first().ok_or("a command starts with a program")?;
        Ok(Self { program: program.clone(), arguments: arguments.to_vec(), open_ended })
    }

    pub fn any_use_of(program: &str) -> Self {
        Self { program: program.to_owned(), arguments: Vec::new(), open_ended: true }
    }

    /// Whether it is this very command, with nothing left open.
    pub fn is(&self, argv: &[String]) -> bool {
        !self.open_ended
            && self.program != "*"
            && argv.split_first() == Some((&self.program, &self.arguments))
    }

    /// Whether it admits all that `other` does.
    pub fn admits_all_of(&self, other: &Self) -> bool {
        (self.program == "*" || self.program == other.program)
            && (self.open_ended || !other.open_ended)
            && self.fits_arguments(other.arguments.iter().map(|word| Some(word.as_str())))
    }

    /// How a grant reads it: the program is spelt as in the policy, unless that is `*`.
    pub fn admits(&self, argv: &[Value]) -> bool {
        argv.first().is_some_and(|program| self.program == "*" || *program == *self.program)
            && self.fits_arguments(argv[1..].iter().map(Value::as_str))
    }

    /// How a rule reads it: the program counts in whatever folder it lies, and its options in any
    /// order and spelling.
    pub fn covers(&self, command: &ShellCommand) -> Certainty {
        if !self.covers_program(command.program()) {
            return Certainty::No;
        }
        let given = command.words[1..].iter().map(|word| Some(word.text.as_str()));
        if self.fits_arguments(given) {
            return Certainty::Yes;
        }
        let words =
            [command.program()].into_iter().chain(self.arguments.iter().map(String::as_str));
        let wanted = Arguments::read(&words.map(Word::literal).collect::<Vec<_>>());
        command.arguments().cover(&wanted, self.open_ended)
    }

    fn covers_program(&self, program: &str) -> bool {
        name::glob(file_name(&self.program), file_name(program))
    }

    fn fits_arguments<'a>(&self, given: impl ExactSizeIterator<Item = Option<&'a str>>) -> bool {
        let wanted = self.arguments.len();
        (given.len() == wanted || self.open_ended && given.len() > wanted)
            && self.arguments.iter().zip(given).all(|(wanted, given)| given == Some(wanted))
    }
}

/// Empty, and so granted to nobody, unless the call has a list of text under `command`.
pub(crate) fn argv<'a>(call: &Call<'a>) -> &'a [Value] {
    let argv = call.args.get("command").and_then(Value::as_array);
    argv.filter(|argv| argv.iter().all(Value::is_string)).map_or(&[], Vec::as_slice)
}

pub(crate) fn file_name(program: &str) -> &str {
    program.rsplit_once('/').map_or(program, |(_, name)| name)
}
