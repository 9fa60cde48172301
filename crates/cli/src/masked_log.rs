//! Standard error, behind the redactor.

use std::io::{self, Write};

use doorward_value::Value;

/// Takes one whole log line with each write.
pub struct MaskedLog;

impl Write for MaskedLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let redactor = doorward_gate::latest_redactor();
        let masked = match serde_json::from_slice(line) {
            Ok(Value::Object(mut members)) => {
                for (_, value) in members.iter_mut().filter(|(name, _)| *name != "timestamp") {
                    redactor.mask_json(value);
                }
                format!("{}\n", Value::Object(members))
            }
            _ => redactor.mask(&String::from_utf8_lossy(line)).into_owned(),
        };
        io::stderr().write_all(masked.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
