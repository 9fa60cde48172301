//! The `mandates` section.

use std::time::Duration;

use crate::file::{self, WrittenMandateSettings};
use crate::syntax::mistake::Mistake;
use crate::syntax::yaml::Spot;

/// How many mandates may be open, and for how long.
#[derive(Clone, Debug, PartialEq)]
pub struct MandateSettings {
    pub max_open: usize,
    pub expires: Duration,
    pub receipt_due: Duration,
}

impl Default for MandateSettings {
    fn default() -> Self {
        Self {
            max_open: 1000,
            expires: Duration::from_hours(24),
            receipt_due: Duration::from_hours(1),
        }
    }
}

impl MandateSettings {
    pub(crate) fn compile(written: &WrittenMandateSettings, spot: Spot) -> Result<Self, Mistake> {
        if written.max_open == Some(0) {
            return Err(spot.at("max_open").mistake("`max_open` must be at least 1"));
        }
        let duration = |text: &Option<String>, key, default| {
            text.as_ref().map_or(Ok(default), |text| file::duration(text, spot.at(key)))
        };
        let default = Self::default();
        Ok(Self {
            max_open: written.max_open.unwrap_or(default.max_open),
            expires: duration(&written.expires, "expires", default.expires)?,
            receipt_due: duration(&written.receipt_due, "receipt_due", default.receipt_due)?,
        })
    }
}
