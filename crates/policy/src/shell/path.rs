//! Paths whose text is a shape. Nothing here looks at a disk, so links are not followed.

use super::shape::{ANY, Certainty, FOUND, NAME, SUPPOSED, fits, is_known, is_open};
use crate::data::name::glob;
use crate::data::path::components;

const MAX_BYTES: usize = 4096;

/// The project's folder. If the run names none, then no absolute path lies within it.
pub(super) fn project(given: Option<&str>) -> String {
    let given = given.filter(|it| is_known(it) && it.len() <= MAX_BYTES).map(portable);
    given.filter(|it| it.starts_with('/')).map_or("/(project)".into(), |it| resolve(&it, "/", "/"))
}

/// A path that a host on Windows may have given, with `/` between its parts.
pub(super) fn portable(path: &str) -> String {
    match path.as_bytes() {
        [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic() => {
            format!("/{}/{}", drive.to_ascii_lowercase() as char, path[3..].replace('\\', "/"))
        }
        _ => path.to_owned(),
    }
}

/// The absolute path, or [`ANY`] if it could be anywhere.
pub(super) fn resolve(shape: &str, folder: &str, project: &str) -> String {
    let shape = shape.replace(SUPPOSED, "");
    let whole = match shape.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            format!("{}{rest}", home(project).unwrap_or("/home/~"))
        }
        Some(user) => format!("/home/{user}"),
        None if shape.starts_with('/') => shape,
        None => format!("{folder}/{shape}"),
    };
    // Older shells let `.*` find `..`.
    let may_climb = |part: &str| part.starts_with('.') && fits(part, "..") == Certainty::Maybe;
    let folders = whole.rsplit_once('/').map_or("", |(folders, _)| folders);
    if is_open(&whole) || whole.len() > MAX_BYTES || folders.split('/').any(may_climb) {
        return ANY.into();
    }
    format!("/{}", components(&whole, &['/']).join("/"))
}

/// The home folder in which `path` lies.
pub(super) fn home(path: &str) -> Option<&str> {
    let mut parts = path.split('/').skip(1);
    let length = match parts.next()? {
        "root" => "/root".len(),
        homes @ ("home" | "Users") => homes.len() + parts.next()?.len() + 2,
        _ => return None,
    };
    Some(&path[..length])
}

/// What follows `folder` in `path`, if it is that folder or lies in it.
pub(super) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// Whether `path` is, or lies in, what `pattern` names. A pattern that starts with neither `/` nor
/// `~/` is found at any depth. With `or_above`, a folder that the pattern names on its way counts.
pub(super) fn is_in(path: &str, pattern: &str, or_above: bool) -> Certainty {
    if is_open(path) {
        return Certainty::Maybe;
    }
    let (path, wanted, is_anchored) = match (pattern.strip_prefix("~/"), pattern.strip_prefix('/'))
    {
        (Some(wanted), _) => match home(path) {
            Some(home) => (&path[home.len()..], wanted, true),
            None => return Certainty::No,
        },
        (_, Some(wanted)) => (path, wanted, true),
        _ => (path, pattern, false),
    };
    // Some file systems ignore case.
    let (path, wanted) = (path.to_ascii_lowercase(), wanted.to_ascii_lowercase());
    let parts: Vec<_> = path.split('/').filter(|it| !it.is_empty()).collect();
    let wanted: Vec<_> = wanted.split('/').filter(|it| !it.is_empty()).collect();
    let starts = 0..if is_anchored { parts.len().min(1) } else { parts.len() };
    Certainty::any(starts.map(|start| {
        let parts = &parts[start..];
        let aims = is_anchored || parts[0].chars().any(|it| it != FOUND && it != NAME);
        let each = parts.iter().zip(&wanted).map(|(part, wanted)| part_fits(part, wanted));
        let is_whole = or_above || parts.len() >= wanted.len();
        each.min().unwrap_or(Certainty::No).min(Certainty::of(aims && is_whole))
    }))
}

fn part_fits(part: &str, wanted: &str) -> Certainty {
    if wanted.starts_with('*') {
        // Otherwise `test_*` would count as `*.pem`.
        Certainty::of(glob(wanted, part))
    } else if wanted.starts_with('.') && part.starts_with([FOUND, NAME]) {
        Certainty::No
    } else {
        fits(part, wanted)
    }
}
