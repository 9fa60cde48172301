//! Paths as text. Nothing here looks at a disk, so links are not followed.

/// The parts of `path` with `.` and `..` resolved. Only a relative path keeps leading `..`s.
pub(crate) fn components<'a>(path: &'a str, separators: &[char]) -> Vec<&'a str> {
    let mut parts = Vec::new();
    for part in path.split(separators) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if path.starts_with(separators) => {}
            _ => parts.push(part),
        }
    }
    parts
}

/// Whether `path` is `root` or lies below it, or why the text alone cannot tell.
pub(crate) fn under(path: &str, root: &str) -> Result<bool, &'static str> {
    let reading = |separators: &[char]| {
        if path.starts_with(separators) != root.starts_with(separators) {
            return Err("`under` cannot compare a relative path with an absolute one");
        }
        let (path, root) = (components(path, separators), components(root, separators));
        Ok(path.strip_prefix(root.as_slice()).is_some_and(|rest| rest.first() != Some(&"..")))
    };
    if path.contains('\0') {
        return Err("`under` was given a path with a NUL character");
    }
    let with_backslash = reading(&['/', '\\'])?;
    if path.contains('\\') && !root.contains('\\') && reading(&['/'])? != with_backslash {
        return Err("`under` was given a path whose backslashes change where it leads");
    }
    Ok(with_backslash)
}

/// Whether a resource's URI could reach outside the pattern that it fits, or slip past a rule's.
pub(crate) fn has_dot_segment(uri: &str) -> bool {
    let uri = uri.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    uri.split(['/', '\\', '?', '#']).any(|segment| matches!(segment.trim(), "." | ".."))
}
