//! The model door's rewriter of streams, with the modules that it needs.

#[path = "../../crates/doors/src/model/format/mod.rs"]
mod format;
#[path = "../../crates/doors/src/model/stream/held.rs"]
mod held;
#[path = "../../crates/doors/src/model/mask.rs"]
mod mask;
#[path = "../../crates/doors/src/model/places.rs"]
mod places;
#[path = "../../crates/doors/src/model/report.rs"]
mod report;
#[path = "../../crates/doors/src/model/stream/rewriter.rs"]
mod rewriter;
#[path = "../../crates/doors/src/model/spelling.rs"]
mod spelling;

use doorward_policy::model::Endpoint;

use crate::content::{REDACTOR, SECRET};

pub fn respell(original: &str, value: &doorward_value::Value) -> String {
    spelling::respell(original, value)
}

/// In every format, the output is the same however the bytes are cut, and never has the key.
pub fn stream(input: &[u8]) -> Option<()> {
    for endpoint in [Endpoint::Chat, Endpoint::Responses, Endpoint::Messages] {
        let [whole, cut] = [usize::MAX, 3].map(|size| {
            let masker = mask::Masker::new(endpoint, REDACTOR.clone(), vec![SECRET.to_owned()]);
            let mut rewriter = rewriter::Rewriter::new(endpoint, masker, false);
            let output: Result<String, _> =
                input.chunks(size).map(|it| rewriter.push(it)).collect();
            let end = rewriter.finish().unwrap_or_else(|_| rewriter.refuse(&Default::default()));
            rewriter.conclude();
            output.map(|output| output + &end)
        });
        assert_eq!(whole, cut);
        assert!(!whole.ok()?.contains(SECRET));
    }
    Some(())
}

/// The real one needs the whole server.
mod refusal {
    #[derive(Default)]
    pub struct ModelError;

    impl ModelError {
        pub fn body(&self, _: doorward_policy::model::Api) -> doorward_value::Value {
            doorward_value::json!({"error": {}})
        }
    }
}
