//! Another program's JSON Schema for a tool, made into one that model servers take.

use serde_json::{Map, Value, json};

use super::list;

/// How far references and nested alternatives are followed, so that a cycle ends.
const MAX_DEPTH: usize = 4;
/// How many schemas are looked at in all, since references can multiply them.
const MAX_VISITS: usize = 1000;
const ALTERNATIVES: [&str; 2] = ["oneOf", "anyOf"];
/// Servers refuse these at the top. The tool's own server still checks the arguments.
const REFUSED_AT_TOP: [&str; 8] = [
    "oneOf", "anyOf", "allOf", "not", "enum", "const", "$ref", "$schema",
];
/// Keywords that hold a schema or a list of them, and those that hold a table of them.
const HOLD_SCHEMAS: [&str; 6] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "oneOf",
    "anyOf",
    "allOf",
];
const HOLD_TABLES: [&str; 3] = ["properties", "$defs", "definitions"];

/// `None` for a schema whose arguments are no object.
pub fn acceptable(schema: &Map<String, Value>) -> Option<Value> {
    let root = Value::Object(schema.clone());
    let kind = &root["type"];
    if !kind.is_null() && !has_type(kind, "object") {
        return None;
    }

    let mut merger = Merger {
        root: &root,
        properties: Map::new(),
        visits_left: MAX_VISITS,
    };
    let required = merger.merge(&root, MAX_DEPTH);
    let properties = merger.properties;

    let mut top = schema.clone();
    top.retain(|keyword, _| !REFUSED_AT_TOP.contains(&keyword.as_str()) && keyword != "required");
    top.insert("type".to_owned(), "object".into());
    let required: Vec<&String> = properties
        .keys()
        .filter(|name| required.contains(&name.as_str()))
        .collect();
    if !required.is_empty() {
        top.insert("required".to_owned(), json!(required));
    }
    top.insert("properties".to_owned(), properties.into());

    let mut top = top.into();
    give_arrays_items(&mut top);
    Some(top)
}

/// Gathers into one table the properties of all the schemas that one combines.
struct Merger<'a> {
    root: &'a Value,
    properties: Map<String, Value>,
    visits_left: usize,
}

impl<'a> Merger<'a> {
    /// Gives the names of the properties that `schema` requires in any case.
    fn merge(&mut self, schema: &'a Value, depth: usize) -> Vec<&'a str> {
        if depth == 0 || self.visits_left == 0 {
            return Vec::new();
        }
        self.visits_left -= 1;

        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.add(name, property);
        }

        let named = list(&schema["required"]).iter();
        let mut required: Vec<&str> = named.filter_map(Value::as_str).collect();
        let referred = schema["$ref"]
            .as_str()
            .and_then(|place| self.root.pointer(place.strip_prefix('#')?));
        for part in list(&schema["allOf"]).iter().chain(referred) {
            required.extend(self.merge(part, depth - 1));
        }
        for keyword in ALTERNATIVES {
            required.extend(self.merge_alternatives(list(&schema[keyword]), depth - 1));
        }
        required
    }

    /// Gives the names that every one of them requires.
    fn merge_alternatives(&mut self, alternatives: &'a [Value], depth: usize) -> Vec<&'a str> {
        let Some((first, others)) = alternatives.split_first() else {
            return Vec::new();
        };
        let mut required = self.merge(first, depth);
        for other in others {
            let also_required = self.merge(other, depth);
            required.retain(|name| also_required.contains(name));
        }
        required
    }

    fn add(&mut self, name: &str, property: &Value) {
        let known = self
            .properties
            .entry(name)
            .or_insert_with(|| property.clone());
        if known == property {
            return;
        }
        match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(alternatives) => alternatives.push(property.clone()),
            None => *known = json!({"anyOf": [known, property]}),
        }
    }
}

fn has_type(kind: &Value, wanted: &str) -> bool {
    kind == wanted || list(kind).iter().any(|kind| kind == wanted)
}

/// OpenAI and Gemini refuse an array that does not say what it holds.
fn give_arrays_items(schema: &mut Value) {
    if let Value::Array(schemas) = schema {
        for schema in schemas {
            give_arrays_items(schema);
        }
    }
    let Value::Object(keywords) = schema else {
        return;
    };

    if keywords
        .get("type")
        .is_some_and(|kind| has_type(kind, "array"))
    {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        if HOLD_SCHEMAS.contains(&keyword.as_str()) {
            give_arrays_items(value);
        } else if HOLD_TABLES.contains(&keyword.as_str())
            && let Value::Object(table) = value
        {
            for schema in table.values_mut() {
                give_arrays_items(schema);
            }
        }
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(schema: &Value) {
    if let Some(accepted) = schema.as_object().and_then(acceptable) {
        assert_eq!(accepted["type"], "object");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_at_the_top_become_one_object() {
        let variant = |kind: &str, field: &str| {
            json!({
                "properties": {"kind": {"const": kind}, field: {"type": "array"}},
                "required": ["kind", field],
            })
        };
        let schema = json!({
            "oneOf": [variant("a", "x"), {"$ref": "#/$defs/b"}],
            "$defs": {"b": variant("b", "y")},
        });
        let made = acceptable(schema.as_object().unwrap()).unwrap();
        let array = json!({"type": "array", "items": {}});
        assert_eq!(
            made["properties"],
            json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": array, "y": array})
        );
        assert_eq!(
            (&made["type"], &made["required"], &made["oneOf"]),
            (&json!("object"), &json!(["kind"]), &Value::Null)
        );
    }

    #[test]
    fn an_empty_or_circular_schema_is_an_empty_object_and_a_string_is_none() {
        let made = |schema: Value| acceptable(schema.as_object().unwrap());
        for schema in [json!({}), json!({"$ref": "#", "required": null})] {
            assert_eq!(
                made(schema),
                Some(json!({"type": "object", "properties": {}}))
            );
        }
        assert_eq!(made(json!({"type": "string"})), None);
    }
}
