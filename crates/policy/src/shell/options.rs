//! A command's arguments as its program reads them: options in any order and spelling, the values
//! that they take, and operands.

use super::shape::{
    ANY, Certainty, FOUND, LOOSE, NAME, SUPPOSED, Word, file_name, fits, is_listed,
};

/// The options that take the next word as their value. For a program that is listed here with `!`,
/// no other option does; for the others, any may.
const VALUED: &[(&str, &str)] = &[
    (
        "git",
        "! -C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix --shallow-file \
        -m --message --author --date --grep --format --depth --push-option --source",
    ),
    ("rm rmdir unlink cat tac tee chmod chown chgrp ls kill", "!"),
    ("cp mv ln install", "! -t -S -m -o -g --target-directory --suffix --mode"),
    ("mkdir touch truncate shred", "! -m -d -r -t -s -n --mode --date --reference --size"),
    ("head tail", "! -n -c --lines --bytes"),
    ("sed", "! -e -f -l --expression --file"),
    ("awk gawk mawk", "! -F -v -f"),
    ("perl ruby", "! -e -E -I -M"),
    (
        "grep egrep fgrep zgrep",
        "! -e -f -m -A -B -C -d --regexp --file --include --exclude --exclude-dir --max-count --context",
    ),
    (
        "rg ag",
        "! -e -f -g -t -T -m -A -B -C -j -r --regexp --file --glob --iglob --type --max-count --context",
    ),
    (
        "curl",
        "-o -d -F -T -H -X -u -A -e -b -c -m -w -x -K -D --output --data --data-raw --data-binary --form \
        --upload-file --header --request --json --url",
    ),
    ("wget", "-O -P -o --output-document --directory-prefix"),
    ("ssh scp sftp", "-i -F -o -l -J"),
    ("rsync", "-e --exclude --include --filter"),
    ("tar", "! -C -f -T -X --directory --file --exclude"),
    ("unzip patch", "! -d -x -i -p"),
    ("sort", "! -o -k -t --output"),
    (
        "kubectl oc helm",
        "-n --namespace --context --kube-context --kubeconfig -o --output -l --selector",
    ),
    ("docker podman", "-H --host --context --env-file --name"),
    ("aws gcloud az", "--profile --region --output --project --query"),
    ("gh glab", "-R --repo -X --method --title --body"),
    ("npm pnpm yarn", "--prefix -C --dir --cwd --filter --workspace --registry"),
    ("make", "! -C -f -I --directory --file"),
];

/// Options that are one and the same, with the spelling that stands for them first.
const SYNONYMS: &[(&str, &str)] = &[
    ("git rm cp mv", "-f --force"),
    ("rm cp", "-r -R --recursive"),
    ("chmod chown chgrp", "-R --recursive"),
    ("git", "-m --message"),
    ("kubectl oc helm", "-n --namespace"),
];

/// Past this many options in one word, the rest are not known.
const MAX_LETTERS: usize = 64;

/// Their options are whole words after one dash.
const ONE_DASH: &str = "find terraform tofu terragrunt packer go java openssl vault nomad consul sqlite3 ffmpeg \
    gcc clang xcodebuild ip";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ArgumentRole {
    Option,
    Value,
    /// It follows an option that may take a value.
    ValueOrOperand,
    Operand,
}

pub(crate) struct Arguments {
    program: String,
    /// Each with its shape. `-ab` is two options, and `--a=b` is an option and a value.
    pub(super) items: Vec<(ArgumentRole, String)>,
}

impl Arguments {
    pub fn read(words: &[Word]) -> Self {
        use ArgumentRole::{Operand, Value, ValueOrOperand};
        let program = words.first().map_or("", |word| file_name(&word.shape));
        let valued = VALUED.iter().find(|(programs, _)| is_listed(programs, program));
        let valued = valued.map_or("", |(_, options)| options);
        let mut this = Self { program: program.to_owned(), items: Vec::new() };
        let (mut next, mut has_options) = (Operand, true);
        for shape in words.iter().skip(1).map(|word| word.shape.as_str()) {
            let role = std::mem::replace(&mut next, Operand);
            if role == Value || !has_options || !shape.starts_with('-') || shape == "-" {
                this.items.push((role, shape.to_owned()));
                continue;
            }
            let mut value = None;
            if shape == "--" {
                has_options = false;
                this.add_option(shape);
                continue;
            } else if shape.starts_with("--") || is_listed(ONE_DASH, program) {
                let (option, given) = shape.split_once('=').unzip();
                this.add_option(option.unwrap_or(shape));
                value = given;
            } else {
                for (at, letter) in shape.char_indices().skip(1) {
                    if at > MAX_LETTERS {
                        this.items.push((Operand, LOOSE.into()));
                        break;
                    }
                    let (option, rest) = (format!("-{letter}"), &shape[at + letter.len_utf8()..]);
                    this.add_option(&option);
                    if is_listed(valued, &option) || !rest.starts_with(char::is_alphanumeric) {
                        value = Some(rest.trim_start_matches('=')).filter(|it| !it.is_empty());
                        break;
                    }
                }
            }
            let takes_value = this.items.last().is_some_and(|(_, it)| is_listed(valued, it));
            match value {
                Some(value) => this.items.push((Value, value.to_owned())),
                None if takes_value => next = Value,
                None if !valued.starts_with('!') => next = ValueOrOperand,
                None => {}
            }
        }
        this
    }

    fn add_option(&mut self, option: &str) {
        self.items.push((ArgumentRole::Option, self.usual_spelling(option).to_owned()));
    }

    fn usual_spelling<'a>(&self, option: &'a str) -> &'a str {
        let same = SYNONYMS.iter().find(|(programs, spellings)| {
            is_listed(programs, &self.program)
                && spellings.split(' ').any(|spelling| abbreviates(option, spelling))
        });
        same.and_then(|(_, spellings)| spellings.split(' ').next()).unwrap_or(option)
    }

    /// Each word that may be an operand.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        let is_operand =
            |role| matches!(role, ArgumentRole::Operand | ArgumentRole::ValueOrOperand);
        self.items.iter().filter(move |it| is_operand(it.0)).map(|(_, shape)| shape.as_str())
    }

    /// What follows each of the `options` that are listed.
    pub(super) fn values<'a>(&'a self, options: &'a str) -> impl Iterator<Item = &'a str> {
        let given = self.items.windows(2).filter(move |pair| {
            pair[0].0 == ArgumentRole::Option
                && is_listed(options, &pair[0].1)
                && pair[1].0 != ArgumentRole::Option
        });
        given.map(|pair| pair[1].1.as_str())
    }

    pub(super) fn has_any(&self, options: &str) -> bool {
        options.split(' ').any(|option| self.option(option) == Certainty::Yes)
    }

    pub(super) fn option(&self, wanted: &str) -> Certainty {
        let wanted = self.usual_spelling(wanted);
        let mut answer = Certainty::No;
        for (role, shape) in &self.items {
            let is_open = shape.contains(LOOSE)
                || *role != ArgumentRole::Value && shape.starts_with(ANY)
                || *role == ArgumentRole::Option && shape.contains([ANY, FOUND]);
            answer = answer.max(match role {
                ArgumentRole::Option if abbreviates(shape, wanted) => Certainty::Yes,
                ArgumentRole::Option if shape == "--" => break,
                _ if is_open => Certainty::Maybe,
                ArgumentRole::Option => fits(shape, wanted),
                // A file's name can start with a dash.
                ArgumentRole::Operand if shape.starts_with(FOUND) => fits(shape, wanted),
                _ => Certainty::No,
            });
        }
        answer
    }

    /// Whether the operands start with words that `fit`, each by its place among `count`.
    pub(super) fn start_with(
        &self,
        count: usize,
        fit: impl Fn(usize, &str) -> Certainty,
    ) -> Certainty {
        // How sure it is that the words so far gave that many of those wanted.
        let mut reached = vec![Certainty::No; count + 1];
        reached[0] = Certainty::Yes;
        for (role, shape) in &self.items {
            let is_many = shape.contains([LOOSE, FOUND]);
            let skips = match role {
                _ if shape.contains(LOOSE) => {
                    return reached[count].max(Certainty::any(reached).min(Certainty::Maybe));
                }
                ArgumentRole::Option | ArgumentRole::Value if !is_many => continue,
                ArgumentRole::Operand => Certainty::maybe(shape.starts_with(ANY)),
                _ => Certainty::Yes,
            };
            for place in (0..count).rev() {
                let fits = reached[place].min(fit(place, shape));
                // A pattern may find the rest too.
                let end = if is_many { count } else { place + 1 };
                for (at, later) in reached.iter_mut().enumerate().take(end + 1).skip(place + 1) {
                    let sure = if at == place + 1 { fits } else { fits.min(fit(at - 1, shape)) };
                    *later = sure.max(*later);
                }
                reached[place] = reached[place].min(skips);
            }
        }
        reached[count]
    }

    /// Whether this has all that a rule's `wanted` has: its operands first, and its options anywhere.
    /// Unless the rule `is_open`, it has no more, apart from options before a subcommand.
    pub fn cover(&self, wanted: &Self, is_open: bool) -> Certainty {
        let equal = |shape: &str, wanted: &str| match fits(shape, wanted) {
            Certainty::Yes if shape != wanted => Certainty::No,
            _ if shape.starts_with([NAME, SUPPOSED]) && wanted.starts_with('-') => Certainty::No,
            other => other,
        };
        let leading: Vec<_> = wanted
            .items
            .iter()
            .map_while(|(role, word)| (*role == ArgumentRole::Operand).then_some(word))
            .collect();
        let mut answer = self.start_with(leading.len(), |at, shape| equal(shape, leading[at]));
        for (role, word) in &wanted.items[leading.len()..] {
            let others = self.items.iter().filter(|it| it.0 != ArgumentRole::Option);
            answer = answer.min(match role {
                ArgumentRole::Option => self.option(word),
                _ => Certainty::any(others.map(|(_, shape)| match shape.contains(LOOSE) {
                    true => Certainty::Maybe,
                    false => equal(shape, word),
                })),
            });
        }
        let is_before = |it: &&(ArgumentRole, String)| leading.first().is_some_and(|a| **a != it.1);
        let before = self.items.iter().take_while(is_before).count();
        let counted = self.items[before..].iter().filter(|it| !it.1.contains([LOOSE, FOUND]));
        match counted.count() {
            _ if is_open => answer,
            count if count > wanted.items.len() => Certainty::No,
            count if before + count < self.items.len() => answer.min(Certainty::Maybe),
            _ => answer,
        }
    }
}

/// Most programs take the start of a long option for the whole.
fn abbreviates(given: &str, whole: &str) -> bool {
    whole.strip_prefix(given).is_some_and(|rest| {
        rest.is_empty() || given.starts_with("--") && given.len() > 3 && !rest.starts_with('-')
    })
}
