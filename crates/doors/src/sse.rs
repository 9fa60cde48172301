//! Server-sent events, cut apart without losing their spelling.

use std::borrow::Cow;

use memchr::{memchr2, memchr2_iter};

/// Gathers bytes into whole events.
#[derive(Default)]
pub(super) struct Splitter {
    pending: Vec<u8>,
    scanned: usize,
    line_start: usize,
}

impl Splitter {
    /// The events that `bytes` complete, each with the blank line that ends it.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        self.pending.extend(bytes);
        let (mut events, mut start) = (Vec::new(), 0);
        loop {
            let rest = &self.pending[self.scanned..];
            self.scanned += memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
            let is_blank = self.scanned == self.line_start;
            self.scanned += match self.pending[self.scanned..] {
                // A line feed may yet follow the carriage return.
                [] | [b'\r'] => break,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            self.line_start = self.scanned;
            if is_blank {
                events
                    .push(String::from_utf8_lossy(&self.pending[start..self.scanned]).into_owned());
                start = self.scanned;
            }
        }
        if start > 0 {
            self.pending = self.pending.split_off(start);
            (self.scanned, self.line_start) = (self.scanned - start, self.line_start - start);
        }
        events
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }
}

fn lines(event: &str) -> impl Iterator<Item = &str> {
    let ends = memchr2_iter(b'\r', b'\n', event.as_bytes()).chain([event.len()]);
    let lines = ends.scan(0, |start, end| Some(&event[std::mem::replace(start, end + 1)..end]));
    lines.filter(|line| !line.is_empty())
}

fn data_in(line: &str) -> Option<&str> {
    let data = line.trim_start_matches('\u{feff}').strip_prefix("data:")?;
    Some(data.strip_prefix(' ').unwrap_or(data))
}

/// An event's data.
pub(super) fn data(event: &str) -> Cow<'_, str> {
    let mut parts = lines(event).filter_map(data_in);
    let first = Cow::Borrowed(parts.next().unwrap_or_default());
    parts.fold(first, |data, part| (data.into_owned() + "\n" + part).into())
}

/// The id from which a stream can be taken up after this event.
pub(super) fn id(event: &str) -> Option<&str> {
    lines(event).find_map(|line| line.strip_prefix("id:")).map(str::trim_start)
}

/// Whether an event is of the default kind, `message`.
pub(super) fn is_message(event: &str) -> bool {
    let name = lines(event).find_map(|line| line.strip_prefix("event:"));
    name.is_none_or(|name| matches!(name.trim(), "" | "message"))
}

/// `event` with other data.
pub(super) fn with_data(event: &str, data: &str) -> String {
    let mut written = String::with_capacity(event.len() + 64);
    let others = lines(event).filter(|line| data_in(line).is_none()).map(|line| ["", line, "\n"]);
    written.extend(others.chain(data.split('\n').map(|line| ["data: ", line, "\n"])).flatten());
    written + "\n"
}

/// A new event, named after its `type` if it has one.
pub(super) fn event(data: &doorward_value::Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {}\n", name.escape_debug()));
    format!("{}data: {data}\n\n", name.unwrap_or_default())
}
