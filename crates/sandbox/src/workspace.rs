//! The folder in which a sandbox works.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::trace::Trace;

/// The kernel refuses a longer path, so it leads nowhere.
const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;
/// How many names are looked up for one command.
const MAX_LOOKUPS: usize = 100_000;

#[derive(Clone, Debug)]
pub enum Workspace {
    /// A folder of this machine, which has the same path inside.
    Shared(PathBuf),
    /// A folder that only sandboxes use. Inside, it is `/workspace`.
    Private(PathBuf),
    /// An empty, read-only folder at this path.
    Empty(PathBuf),
}

/// What the links in a workspace make of a command's arguments.
#[derive(Debug, PartialEq)]
pub enum Reading {
    /// No argument passes through a link.
    Plain,
    /// The argv, with each such argument replaced by where it leads.
    Linked(Vec<String>),
    /// The argument with this index leads out of the workspace, or too far to be followed.
    Leaves(usize),
}

impl Workspace {
    pub(crate) fn outside(&self) -> &Path {
        let (Self::Shared(path) | Self::Private(path) | Self::Empty(path)) = self;
        path
    }

    pub(crate) fn inside(&self) -> PathBuf {
        match self {
            Self::Private(_) => "/workspace".into(),
            Self::Shared(path) | Self::Empty(path) => Trace::of(path).end,
        }
    }

    /// Reads each argument as a path, and so too what follows `name=` or a short option's letter.
    pub fn read(&self, argv: &[String]) -> Reading {
        let (inside, mut linked) = (self.inside(), None);
        let lookups = Cell::new(0);
        let look_up = |path: PathBuf| {
            let too_deep = path.as_os_str().len() >= MAX_PATH_BYTES
                && path.file_name().is_some_and(|name| name.len() <= MAX_NAME_BYTES)
                && path.parent().is_some_and(Path::is_dir);
            lookups.update(|count| count + if too_deep { MAX_LOOKUPS } else { 1 });
            (lookups.get() < MAX_LOOKUPS).then(|| path.read_link().ok())?
        };
        let read_link = |step: &Path| match step.strip_prefix(&inside) {
            Ok(rest) if rest.as_os_str().is_empty() => None,
            Ok(rest) => look_up(self.outside().join(rest)),
            Err(_) if step == Path::new("/dev/fd") => Some("/proc/self/fd".into()),
            Err(_) if !step.starts_with("/proc") => None,
            Err(_) if step.ends_with("cwd") => Some(inside.clone()),
            Err(_) => step.ends_with("root").then(|| "/".into()),
        };
        for (index, argument) in argv.iter().enumerate().skip(1) {
            let after_letter = argument.starts_with('-').then_some(2);
            for start in [Some(0), argument.find('=').map(|at| at + 1), after_letter] {
                let Some((lead, path)) = start.and_then(|at| argument.split_at_checked(at)) else {
                    continue;
                };
                if path.len() > MAX_PATH_BYTES {
                    continue;
                }
                let trace = Trace::through(&inside.join(path), read_link);
                let end = match trace.end.strip_prefix(&inside) {
                    _ if lookups.get() >= MAX_LOOKUPS => return Reading::Leaves(index),
                    _ if trace.links.is_empty() => continue,
                    Err(_) if trace.links.iter().all(|(at, _)| at.starts_with("/dev")) => continue,
                    Err(_) => return Reading::Leaves(index),
                    Ok(_) if path.starts_with('/') => &trace.end,
                    Ok(rest) if rest.as_os_str().is_empty() => Path::new("."),
                    Ok(rest) => rest,
                };
                linked.get_or_insert_with(|| argv.to_vec())[index] =
                    format!("{lead}{}", end.display());
            }
        }
        linked.map_or(Reading::Plain, Reading::Linked)
    }
}

/// Removes a private workspace, whatever was left in it.
pub fn remove(folder: &Path) -> io::Result<()> {
    if std::fs::remove_dir(folder).is_ok() {
        return Ok(());
    }
    // `remove_dir_all` stops at a folder without permissions, and recurses as deep as the tree.
    for (program, options) in [("chmod", &["-R", "u+rwX"][..]), ("rm", &["-rf"])] {
        let mut command = Command::new(program);
        // This process's own `PATH` may lead into a workspace.
        command
            .env("PATH", crate::SEARCH_PATH)
            .args(options)
            .arg(folder)
            .stderr(std::process::Stdio::null());
        let child = {
            let _alone = crate::STARTING.lock();
            command.spawn()
        };
        child?.wait()?;
    }
    if folder.exists() { Err(io::ErrorKind::DirectoryNotEmpty.into()) } else { Ok(()) }
}
