//! A tool's schema, from the type of its arguments.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

/// What every server takes. The rest would cost tokens in each request, and tell the model nothing.
const KEYWORDS: [&str; 6] = [
    "type",
    "enum",
    "required",
    "properties",
    "items",
    "description",
];

pub fn of<T: JsonSchema + 'static>() -> Rc<Value> {
    thread_local! {
        static KNOWN: RefCell<HashMap<TypeId, Rc<Value>>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        let schema = known.entry(TypeId::of::<T>()).or_insert_with(derive::<T>);
        Rc::clone(schema)
    })
}

pub fn remove_properties(schema: &mut Value, unwanted: &Value) {
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|name, _| unwanted["properties"].get(name).is_none());
    }
}

fn derive<T: JsonSchema>() -> Rc<Value> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let full = settings.into_generator().into_root_schema_for::<T>();
    Rc::new(plain(full.as_value()))
}

/// An argument that may be left out is not also said to take null.
fn plain(schema: &Value) -> Value {
    let mut kept = Map::new();
    for keyword in KEYWORDS {
        let value = match (keyword, schema.get(keyword)) {
            (_, None) => continue,
            ("type", Some(Value::Array(types))) => types.first().cloned().unwrap_or_default(),
            ("enum", Some(Value::Array(choices))) => {
                let choices = choices.iter().filter(|choice| !choice.is_null());
                choices.cloned().collect()
            }
            ("properties", Some(Value::Object(properties))) => properties
                .iter()
                .map(|(name, property)| (name.clone(), plain(property)))
                .collect(),
            ("items", Some(items)) => plain(items),
            ("description", Some(Value::String(lines))) => lines.replace('\n', " ").into(),
            (_, Some(value)) => value.clone(),
        };
        kept.insert(keyword.to_owned(), value);
    }
    Value::Object(kept)
}
