//! The JSON schemas of the API's types, made from their definitions.

use serde_json::{Value, json};

pub(crate) trait Schema {
    const IS_REQUIRED: bool = true;

    fn schema() -> Value;
}

macro_rules! scalars {
    ($($name:literal: $($type:ty),+;)+) => {$($(
        impl Schema for $type {
            fn schema() -> Value {
                json!({"type": $name})
            }
        }
    )+)+};
}

scalars! {
    "string": String;
    "boolean": bool;
    "integer": i64, u32, u64;
    "number": f64;
}

impl Schema for Value {
    fn schema() -> Value {
        json!({})
    }
}

impl<T: Schema> Schema for Option<T> {
    const IS_REQUIRED: bool = false;

    fn schema() -> Value {
        json!({"anyOf": [T::schema(), {"type": "null"}]})
    }
}

impl<T: Schema> Schema for Vec<T> {
    fn schema() -> Value {
        json!({"type": "array", "items": T::schema()})
    }
}

/// An object, from the name, description, schema and necessity of each field.
pub(crate) fn object(title: &str, fields: Vec<(&str, &str, Value, bool)>) -> Value {
    let required: Vec<_> = fields.iter().filter(|field| field.3).map(|field| field.0).collect();
    let properties = fields.into_iter().map(|(name, description, mut schema, _)| {
        schema["description"] = description.trim().into();
        (name, schema)
    });
    let properties: Value = properties.collect();
    json!({"title": title, "type": "object", "properties": properties, "required": required})
}

/// Defines structs, and their schemas from the same fields and comments.
macro_rules! documented {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[doc = $doc:literal])* $field_visibility:vis $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$meta])*
        $visibility struct $name {
            $($(#[doc = $doc])* $field_visibility $field: $type,)*
        }

        impl $crate::admin::api::Schema for $name {
            fn schema() -> serde_json::Value {
                use $crate::admin::api::Schema;
                $crate::admin::api::schema::object(stringify!($name), vec![$((
                    stringify!($field),
                    concat!($($doc),*),
                    <$type as Schema>::schema(),
                    <$type as Schema>::IS_REQUIRED,
                )),*])
            }
        }
    )*};
}

pub(crate) use documented;
