//! From a call's arguments, as loosely as models really write them, to a tool's own type.

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::schema;
use crate::protocol::tool::Fields;

pub fn parse(written: &str) -> Result<Fields> {
    if written.trim().is_empty() {
        return Ok(Fields::new());
    }
    let parsed = match serde_json::from_str(written) {
        // Encoded twice.
        Ok(Value::String(inner)) => serde_json::from_str(&inner),
        parsed => parsed,
    };
    match parsed.context("the arguments are not valid JSON, so nothing was done")? {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Fields::new()),
        _ => bail!("the arguments must be a JSON object"),
    }
}

/// The documented name wins where a model gives both.
pub fn use_documented_names(fields: &mut Fields, other_names: &[(&str, &[&str])]) {
    for (name, others) in other_names {
        for other in *others {
            if let Some(value) = fields.shift_remove(*other)
                && fields.get(*name).is_none_or(Value::is_null)
            {
                fields.insert((*name).to_owned(), value);
            }
        }
    }
}

pub fn typed<T>(fields: &Fields, may_be_empty: &[&str]) -> Result<T>
where
    T: DeserializeOwned + JsonSchema + 'static,
{
    let schema = schema::of::<T>();
    let mut fitted = Fields::new();
    for (name, value) in fields {
        let is_left_out = value.is_null() || (value == "" && !may_be_empty.contains(&&**name));
        if !is_left_out {
            fitted.insert(name.clone(), fit(name, value, &schema["properties"][name])?);
        }
    }

    let required = schema["required"].as_array().into_iter().flatten();
    for name in required.filter_map(Value::as_str) {
        ensure!(fitted.contains_key(name), "{name} is missing");
    }
    serde_json::from_value(Value::Object(fitted)).context("the arguments can't be read")
}

/// An array of strings, or the JSON text of one.
pub fn words(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => serde_json::from_str(text).ok(),
        value => serde_json::from_value(value.clone()).ok(),
    }
}

/// Gives the value the type that its schema names, such as `true` for `"yes"`.
fn fit(name: &str, value: &Value, schema: &Value) -> Result<Value> {
    let text = match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    match schema["type"].as_str() {
        Some("string") => {
            let text = text.with_context(|| format!("{name} must be a string"))?;
            check_choice(name, &text, schema)?;
            Ok(text.into())
        }
        Some("integer") => {
            let number = text.and_then(|text| text.trim().parse::<f64>().ok());
            let number = number.filter(|number| *number >= 0.0);
            let number =
                number.with_context(|| format!("{name} must be a number, zero or more"))?;
            Ok((number as u64).into())
        }
        Some("boolean") => match text.unwrap_or_default().trim().to_lowercase().as_str() {
            "true" | "1" | "yes" => Ok(true.into()),
            "false" | "0" | "no" => Ok(false.into()),
            _ => bail!("{name} must be true or false"),
        },
        Some("array" | "object") => {
            let decoded = text.and_then(|text| serde_json::from_str::<Value>(&text).ok());
            let decoded = decoded.filter(|decoded| decoded.is_array() || decoded.is_object());
            Ok(decoded.unwrap_or_else(|| value.clone()))
        }
        _ => Ok(value.clone()),
    }
}

fn check_choice(name: &str, text: &str, schema: &Value) -> Result<()> {
    let Some(choices) = schema["enum"].as_array() else {
        return Ok(());
    };
    let choices: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
    ensure!(
        choices.contains(&text),
        "{name} is {}, not {text:?}",
        choices.join(" or ")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
    struct Sample {
        name: String,
        note: Option<String>,
        count: Option<u64>,
        all: Option<bool>,
        tags: Option<Vec<String>>,
        size: Option<Size>,
    }

    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    enum Size {
        Big,
        Small,
    }

    fn read(written: &str) -> Result<Sample, String> {
        let sample = parse(written).and_then(|fields| typed(&fields, &["note"]));
        sample.map_err(|error| error.to_string())
    }

    #[test]
    fn loose_values_take_the_type_that_the_schema_names() {
        let written = r#"{"name": 7, "note": "", "count": " 1e3", "all": "Yes",
            "tags": "[\"a\"]", "size": "", "unknown": {}}"#;
        let expected = Sample {
            name: "7".to_owned(),
            note: Some(String::new()),
            count: Some(1000),
            all: Some(true),
            tags: Some(vec!["a".to_owned()]),
            size: None,
        };
        assert_eq!(read(written), Ok(expected));
    }

    #[test]
    fn a_value_that_fits_no_reading_is_named() {
        let cases = [
            ("null", "name is missing"),
            (r#"{"name": ""}"#, "name is missing"),
            (r#"{"name": []}"#, "name must be a string"),
            (r#"{"count": -1}"#, "count must be a number, zero or more"),
            (
                r#"{"count": "NaN"}"#,
                "count must be a number, zero or more",
            ),
            (r#"{"all": "maybe"}"#, "all must be true or false"),
            (r#"{"size": "Vast"}"#, "size is Big or Small, not \"Vast\""),
            ("[]", "the arguments must be a JSON object"),
        ];
        for (written, error) in cases {
            assert_eq!(read(written), Err(error.to_owned()), "{written}");
        }
    }
}
