//! A call's arguments as pages show them: all of them exactly, or the few that matter.

use doorward_value::Value;

use super::text;

/// Indenting deep JSON multiplies its size, so larger values stay on one line.
const MAX_INDENTED_BYTES: usize = 32 << 10;
/// A longer string is prose.
const MAX_QUOTED_BYTES: usize = 100;
/// Each row repeats its path, so past these a list or an object stays in one piece.
const MAX_PATH_BYTES: usize = 200;
const MAX_ROWS: usize = 2000;

const IN_BRIEF: usize = 4;
const BRIEF_CHARACTERS: usize = 80;
/// How many values are looked at for a brief.
const MAX_CONSIDERED: usize = 500;

pub(super) struct ShownMember {
    pub(super) path: String,
    /// Exact JSON, or the string itself if it `is_prose`.
    pub(super) value: String,
    pub(super) is_prose: bool,
}

/// Every member of `object`. Prose gets a row of its own, however deep it lies.
pub(super) fn in_full(object: &Value) -> Vec<ShownMember> {
    let mut rows = Vec::new();
    match object {
        Value::Object(_) => parts("", object).for_each(|(path, it)| add_rows(path, it, &mut rows)),
        other => add_rows(String::new(), other, &mut rows),
    }
    rows
}

fn add_rows(path: String, value: &Value, rows: &mut Vec<ShownMember>) {
    let has_room = || path.len() <= MAX_PATH_BYTES && rows.len() + width(value) <= MAX_ROWS;
    match value {
        Value::String(text) if has_prose(value) => {
            rows.push(ShownMember { path, value: text.clone(), is_prose: true });
        }
        _ if has_room() && has_prose(value) => {
            parts(&path, value).for_each(|(path, part)| add_rows(path, part, rows));
        }
        _ => {
            let line = value.to_string();
            let is_compact = line.len() <= 40 || line.len() > MAX_INDENTED_BYTES;
            let value = if is_compact { line } else { format!("{value:#}") };
            rows.push(ShownMember { path, value, is_prose: false });
        }
    }
}

fn has_prose(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() > MAX_QUOTED_BYTES || text.contains('\n'),
        Value::Array(items) => items.iter().any(has_prose),
        Value::Object(members) => members.values().any(has_prose),
        _ => false,
    }
}

fn width(value: &Value) -> usize {
    value.as_array().map_or(0, Vec::len) + value.as_object().map_or(0, doorward_value::Map::len)
}

/// What a list or an object at `path` holds, each with its own path.
fn parts<'a>(path: &str, value: &'a Value) -> impl Iterator<Item = (String, &'a Value)> {
    let items = value.as_array().into_iter().flatten().enumerate();
    let members = value.as_object().into_iter().flatten().map(move |(name, member)| {
        // Unquoted, any other name could pass for a path, or for two members.
        let is_plain = name.chars().all(|it| it.is_alphanumeric() || "_-$@".contains(it));
        let name = match is_plain && !name.is_empty() {
            true => name.to_string(),
            false => Value::from(name.as_str()).to_string(),
        };
        (if path.is_empty() { name } else { format!("{path}.{name}") }, member)
    });
    items.map(move |(index, item)| (format!("{path}[{index}]"), item)).chain(members)
}

/// A few arguments, by which a person tells one call from another.
#[derive(Default)]
pub(super) struct ArgumentBrief {
    /// Each is a path, and the start of its value.
    pub(super) members: Vec<(String, String)>,
    pub(super) more: bool,
}

impl ArgumentBrief {
    /// What `is_sought` comes first, then what is at the top, and there numbers and short texts.
    pub(super) fn of(args: Option<&Value>, is_sought: impl Fn(&str, &Value) -> bool) -> Self {
        let mut values = Vec::new();
        gather("", args.unwrap_or(&Value::Null), 0, &mut values);
        let mut ranked: Vec<_> = (0..values.len()).collect();
        ranked.sort_by_cached_key(|&at| {
            let (path, depth, value) = &values[at];
            (!is_sought(path, value), has_prose(value), *depth, !value.is_number())
        });
        let more = ranked.len() > IN_BRIEF;
        ranked.truncate(IN_BRIEF);
        ranked.sort_unstable();
        let shown = |&at: &usize| {
            let (path, _, value) = &values[at];
            (text::clip(path, 40).text, one_line(value))
        };
        Self { members: ranked.iter().map(shown).collect(), more }
    }
}

/// A list of plain values, such as a command, counts as one.
fn gather<'a>(
    path: &str,
    value: &'a Value,
    depth: usize,
    found: &mut Vec<(String, usize, &'a Value)>,
) {
    for (path, part) in parts(path, value) {
        let nests = |it: &Value| it.is_object() || it.is_array();
        match part {
            _ if found.len() >= MAX_CONSIDERED => return,
            Value::Null => {}
            Value::String(text) if text.is_empty() => {}
            Value::Array(items) if !items.is_empty() && !items.iter().any(nests) => {
                found.push((path, depth, part));
            }
            _ if nests(part) => gather(&text::clip(&path, 40).text, part, depth + 1, found),
            _ => found.push((path, depth, part)),
        }
    }
}

fn one_line(value: &Value) -> String {
    let line = match value {
        Value::String(text) => text::clip(text, BRIEF_CHARACTERS).text.replace(['\r', '\n'], " "),
        Value::Array(items) => {
            items.iter().take(BRIEF_CHARACTERS).map(one_line).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    };
    text::clip(&line, BRIEF_CHARACTERS).text
}

#[cfg(test)]
mod tests {
    use doorward_value::json;

    use super::*;

    #[test]
    fn prose_is_shown_as_text_and_no_name_passes_for_another() {
        let args = json!({"to\namount": "5", "mail": {"body": "a\nb", "cc": [1]}, "mail.body": 5});
        let shown: Vec<_> = in_full(&args).into_iter().map(|it| [it.path, it.value]).collect();
        let expected = [
            [r#""to\namount""#, r#""5""#],
            ["mail.body", "a\nb"],
            ["mail.cc", "[1]"],
            [r#""mail.body""#, "5"],
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn a_brief_has_what_was_sought_and_the_amount() {
        let args = json!({"note": "a\nb", "a": "", "b": "x", "c": "y", "d": "z",
            "to": {"name": "Acme"}, "amount": 5});
        let brief = ArgumentBrief::of(Some(&args), |_, value| value == "Acme");
        let paths: Vec<_> = brief.members.iter().map(|(path, _)| path.as_str()).collect();
        assert_eq!((paths, brief.more), (vec!["b", "c", "to.name", "amount"], true));
    }
}
