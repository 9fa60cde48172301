//! What a shell remembers from one command to the next.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::shell::path;
use crate::shell::shape::{ANY, NAME, SUPPOSED, is_listed, is_number};

/// The shell gives these their values itself.
const OWN_VARIABLES: &str =
    "_ RANDOM SECONDS LINENO OLDPWD PWD REPLY OPTARG OPTIND MAPFILE PIPESTATUS";
const MAX_FOLDERS: usize = 8;
const MAX_VALUE_BYTES: usize = 16 << 10;

/// Each place where the shell may be, since a `cd` can fail or be passed over.
pub(in crate::shell) type Folders = Rc<[String]>;

#[derive(Clone, PartialEq)]
pub(super) struct ShellState {
    pub folders: Folders,
    /// Where `cd -` and `popd` lead, if that is known.
    pub previous: Option<Folders>,
    pub pushed: Option<Folders>,
    /// The folder that the line made last.
    pub made: Option<Folders>,
    /// The shapes of the variables that the line has set.
    variables: Rc<BTreeMap<Rc<str>, Rc<str>>>,
    /// The shell never gets here, as after `exit`.
    pub has_ended: bool,
}

/// The state after a statement that succeeded, and after one that failed.
pub(super) struct Branches {
    pub succeeded: ShellState,
    pub failed: ShellState,
}

impl Branches {
    pub fn either(&self) -> ShellState {
        self.succeeded.join(&self.failed)
    }
}

impl From<ShellState> for Branches {
    fn from(state: ShellState) -> Self {
        Self { succeeded: state.clone(), failed: state }
    }
}

impl ShellState {
    pub fn new(folder: String) -> Self {
        let (folders, variables) = ([folder].into(), Rc::default());
        Self { folders, previous: None, pushed: None, made: None, variables, has_ended: false }
    }

    pub fn get(&self, name: &str) -> String {
        match (self.variables.get(name), name, &*self.folders) {
            (Some(value), ..) => value.to_string(),
            (_, "HOME", _) => format!("{SUPPOSED}~"),
            (_, "TMPDIR", _) => format!("{SUPPOSED}/tmp"),
            (_, "PWD", [folder]) => format!("{SUPPOSED}{folder}"),
            (
                _,
                "PIPESTATUS" | "?" | "$" | "!" | "#" | "RANDOM" | "SECONDS" | "UID" | "USER",
                _,
            ) => NAME.into(),
            _ => ANY.into(),
        }
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub fn set(&mut self, name: &str, shape: &str) {
        let is_kept = !name.starts_with("BASH") && !is_listed(OWN_VARIABLES, name);
        let shape = match is_kept && shape.len() <= MAX_VALUE_BYTES {
            true => shape.into(),
            false => ANY.to_string().into(),
        };
        Rc::make_mut(&mut self.variables).insert(name.into(), shape);
    }

    pub fn forget(&mut self, name: &str) {
        self.set(name, &ANY.to_string());
    }

    /// For a new shell, which may or may not have been handed the variables.
    pub fn without_values(&self) -> Self {
        let unknown: Rc<str> = ANY.to_string().into();
        let forgotten = self.variables.keys().map(|name| (name.clone(), unknown.clone()));
        Self { variables: Rc::new(forgotten.collect()), ..self.clone() }
    }

    pub fn moved(&self, target: &str, project: &str) -> Self {
        let folders = self.folders.iter().map(|folder| path::resolve(target, folder, project));
        self.moved_to(Some(tidy(folders)))
    }

    pub fn moved_to(&self, folders: Option<Folders>) -> Self {
        let folders = folders.unwrap_or_else(|| [ANY.into()].into());
        Self { folders, previous: Some(self.folders.clone()), ..self.clone() }
    }

    /// What holds whichever of the two is so.
    pub fn join(&self, other: &Self) -> Self {
        if self.has_ended != other.has_ended {
            return if self.has_ended { other } else { self }.clone();
        }
        let both = |a: &Folders, b: &Folders| match a == b {
            true => a.clone(),
            false => tidy(a.iter().chain(b.iter()).cloned()),
        };
        let known = |a: &Option<_>, b: &Option<_>| Some(both(a.as_ref()?, b.as_ref()?));
        let mut joined = Self {
            folders: both(&self.folders, &other.folders),
            previous: known(&self.previous, &other.previous),
            pushed: known(&self.pushed, &other.pushed),
            made: self.made.clone().filter(|_| self.made == other.made),
            ..self.clone()
        };
        if !Rc::ptr_eq(&self.variables, &other.variables) {
            for name in self.variables.keys().chain(other.variables.keys()) {
                match (self.variables.get(name), other.variables.get(name)) {
                    (a, b) if a == b => {}
                    (Some(a), Some(b)) if is_number(a) && is_number(b) => {
                        joined.set(name, &NAME.to_string())
                    }
                    _ => joined.forget(name),
                }
            }
        }
        joined
    }
}

fn tidy(folders: impl Iterator<Item = String>) -> Folders {
    let mut folders: Vec<_> = folders.collect();
    folders.sort();
    folders.dedup();
    let is_lost = folders.len() > MAX_FOLDERS || folders.contains(&ANY.into());
    if is_lost { [ANY.into()].into() } else { folders.into() }
}
