//! The JSON values that agents send, and that the record holds.
//!
//! serde_json reads and writes their text. Its own tree takes 15 bytes of memory for each byte of a
//! list of records, and every copy takes as much again. This one takes under half of that, and copies
//! share their objects. So a conversation that is sent again is not copied or compared again.

mod convert;
pub mod json;
mod map;
mod number;
mod value;

pub use self::map::{Key, Map, MapIdentity, MapIter};
pub use self::number::Number;
pub use self::value::{Place, Value};

#[doc(hidden)]
pub use serde_json::json as library_json;

/// A [`Value`], written as JSON. It copies all that it is given, so it is not for an agent's data.
#[macro_export]
macro_rules! json {
    ({}) => { $crate::Value::Object($crate::Map::new()) };
    ($($json:tt)+) => { $crate::Value::from($crate::library_json!($($json)+)) };
}
