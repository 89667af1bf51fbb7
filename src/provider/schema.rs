//! Another program's JSON Schema for a tool, made into one that model servers take.

use serde_json::{Map, Value, json};

use super::list;

/// How far references and nested alternatives are followed, so that a cycle ends.
const MAX_DEPTH: usize = 4;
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
    if !kind.is_null() && kind != "object" && !list(kind).contains(&json!("object")) {
        return None;
    }
    let (mut properties, mut visits_left) = (Map::new(), 1000);
    let required = gather(&root, &root, &mut properties, MAX_DEPTH, &mut visits_left);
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

/// Adds the properties of `schema` and of all that it combines. Gives those that are required in any case.
fn gather<'a>(
    schema: &'a Value,
    root: &'a Value,
    properties: &mut Map<String, Value>,
    depth: usize,
    visits_left: &mut usize,
) -> Vec<&'a str> {
    if depth == 0 || *visits_left == 0 {
        return Vec::new();
    }
    *visits_left -= 1;
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        match properties.get_mut(name) {
            None => _ = properties.insert(name.clone(), property.clone()),
            Some(known) if known == property => {}
            Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(alternatives) => alternatives.push(property.clone()),
                None => *known = json!({"anyOf": [known, property]}),
            },
        }
    }
    let mut required: Vec<&str> = list(&schema["required"])
        .iter()
        .filter_map(Value::as_str)
        .collect();
    let referred = schema["$ref"]
        .as_str()
        .and_then(|place| root.pointer(place.strip_prefix('#')?));
    for part in list(&schema["allOf"]).iter().chain(referred) {
        required.extend(gather(part, root, properties, depth - 1, visits_left));
    }
    for keyword in ALTERNATIVES {
        let each = list(&schema[keyword])
            .iter()
            .map(|part| gather(part, root, properties, depth - 1, visits_left));
        let in_all = each.reduce(|some, others| {
            some.into_iter()
                .filter(|name| others.contains(name))
                .collect()
        });
        required.extend(in_all.unwrap_or_default());
    }
    required
}

/// OpenAI and Gemini refuse an array that does not say what it holds.
fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(give_arrays_items),
        Value::Object(keywords) => {
            if keywords
                .get("type")
                .is_some_and(|kind| kind == "array" || list(kind).contains(&json!("array")))
            {
                keywords.entry("items").or_insert(json!({}));
            }
            for (keyword, value) in keywords {
                if HOLD_SCHEMAS.contains(&keyword.as_str()) {
                    give_arrays_items(value);
                } else if let (true, Value::Object(table)) =
                    (HOLD_TABLES.contains(&keyword.as_str()), value)
                {
                    table.values_mut().for_each(give_arrays_items);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_at_the_top_become_one_object() {
        let variant = |kind: &str, field: &str| json!({"properties": {"kind": {"const": kind}, field: {"type": "array"}}, "required": ["kind", field]});
        let schema = json!({"oneOf": [variant("a", "x"), {"$ref": "#/$defs/b"}], "$defs": {"b": variant("b", "y")}});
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
