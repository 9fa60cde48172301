//! What the hook says when it cannot do its work.

use std::sync::Mutex;

use doorward_value::{Value, json};

use crate::output;

static FAILURE: Mutex<Failure> = Mutex::new(Failure::Block);

pub(super) enum Failure {
    /// A call may be waiting for the answer.
    Block,
    /// An output is on its way to the model, and this answer stops it.
    Withhold(Value),
    /// The conversation is starting.
    Warn,
    Note,
}

impl Failure {
    /// From now on, this is how the hook fails.
    pub(super) fn holds(self) {
        *FAILURE.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = self;
    }
}

pub(super) fn end(why: &str) -> ! {
    let failure = FAILURE.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let _ = match &*failure {
        Failure::Block => {
            output::note(&format!(
                "Doorward blocked this call, because it could not be judged: {why}. Tell the person you work for."
            ));
            std::process::exit(2);
        }
        Failure::Withhold(answer) => output::json(answer),
        Failure::Warn => output::json(&json!({
            "systemMessage": format!("Doorward will block every tool: {why}. `doorward doctor` says how to mend that.")
        })),
        Failure::Note => Ok(()),
    };
    // A tool that has run must not be reported as failed.
    output::note(&format!("Doorward could not record this: {why}"));
    std::process::exit(0);
}
