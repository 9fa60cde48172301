//! Text that a result carries in base64, as when a text file is read as media. The gate is given
//! it decoded, so that encoding is no way round the content policy.

use base64::prelude::*;
use doorward_value::{Value, json};

/// The one member of what stands in the place of such base64, up to and in the record.
const TEXT: &str = "doorward/text";

pub(super) fn decode(result: &mut Value) {
    each_blob(result, &|blob| {
        let bytes = blob.as_str().and_then(|digits| BASE64_STANDARD.decode(digits).ok());
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        if let Some(text) = text.filter(|text| !text.contains('\0')) {
            *blob = json!({});
            blob[TEXT] = text.into();
        }
    });
}

/// Undoes [`decode`]. What was not masked meanwhile is again as it came.
pub(super) fn encode(result: &mut Value) {
    each_blob(result, &|blob| {
        if let Some(text) = blob[TEXT].as_str() {
            *blob = BASE64_STANDARD.encode(text).into();
        }
    });
}

/// A resource has its base64 in `blob`, and an image or a sound in `data`. Servers repeat them in
/// structured content, so they are looked for everywhere.
fn each_blob(value: &mut Value, change: &impl Fn(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_blob(item, change)),
        Value::Object(members) => {
            let is_media = members.keys().any(|key| key == "mimeType" || key == "uri");
            for (key, member) in members {
                if is_media && (key == "blob" || key == "data") {
                    change(member);
                }
                each_blob(member, change);
            }
        }
        _ => {}
    }
}
