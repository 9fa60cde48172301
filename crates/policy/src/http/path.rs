//! The ways in which a server may read a path. A grant has to admit each of them, and a rule
//! covers a request if it covers the loosest.

use percent_encoding::percent_decode_str;

/// With escapes decoded, and each run of slashes as one. This is `args.path`.
pub(super) fn decoded(raw: &str) -> String {
    let mut path = decode(raw);
    let mut last = ' ';
    path.retain(|letter| (std::mem::replace(&mut last, letter), letter) != ('/', '/'));
    path
}

/// With escapes decoded, but for those of a slash, which some servers keep inside a segment.
pub(super) fn with_segments_kept(raw: &str) -> String {
    raw.replace("%2F", "%2f").split("%2f").map(decode).collect::<Vec<_>>().join("%2f")
}

/// A [`decoded`] path as a lenient server routes it: in lower case, with no `;parameters` and no
/// slash at its end.
pub(super) fn loose(path: &str) -> String {
    let segments = path.split('/').map(bare).filter(|segment| !segment.is_empty());
    segments.flat_map(|segment| ["/", segment]).collect::<String>().to_lowercase()
}

/// Why servers could disagree about where a [`decoded`] path leads.
pub(super) fn fault(path: &str) -> Option<&'static str> {
    if path.split('/').any(|segment| matches!(bare(segment), "." | "..")) {
        Some("with `.` or `..` as a segment")
    } else if path.contains(|it: char| it == '\\' || it.is_control()) {
        Some("with a backslash or a control character")
    } else if path.contains(char::REPLACEMENT_CHARACTER) {
        Some("that is not UTF-8")
    } else if path.contains('%') && decode(path) != path {
        Some("that is percent-encoded twice")
    } else {
        None
    }
}

fn bare(segment: &str) -> &str {
    segment.split(';').next().unwrap_or_default().trim()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
