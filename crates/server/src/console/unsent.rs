//! A form that arrived after its session had ended. Nothing is done with it, but the page that it
//! came from says so afterwards, and gets back the reason that was typed.

use axum::http::Uri;
use doorward_gate::Sealed;
use serde::Deserialize;

use super::session::Fields;
use super::text;
use crate::App;

/// As many as the form takes.
const REASON_CHARACTERS: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Typed {
    reason: String,
}

#[derive(Deserialize)]
struct Kept {
    unsent: String,
}

/// The page at `path`, with the reason in `form`. The reason is sealed, so that it stays out of
/// the browser's history, and no link can put words on a page.
pub(super) fn way_back(app: &App, path: &str, form: &[u8]) -> String {
    let Typed { reason } = Fields::parse(form).unwrap_or_default();
    let reason = text::clip(&reason.replace("\r\n", "\n"), REASON_CHARACTERS).text;
    let Sealed(sealed) = app.gate.keyring().seal(path, &reason);
    format!("{path}?{}", serde_urlencoded::to_string([("unsent", sealed)]).unwrap_or_default())
}

/// The reason, which may be empty, if `page` is a way back.
pub(super) fn reason(app: &App, page: &Uri) -> Option<String> {
    let Kept { unsent } = serde_urlencoded::from_str(page.query()?).ok()?;
    app.gate.keyring().unseal(page.path(), &Sealed(unsent)).ok()
}
