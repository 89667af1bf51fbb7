//! Completing a `key=value`. What the settings' own reader says of a wrong one names the right
//! ones, so there is no second list to keep in step.

use super::Files;

/// For what has been typed so far. Each is whole, or ends in `.` or `=` where more is to come.
pub fn complete(typed: &str) -> Vec<String> {
    let mut all = match typed.split_once('=') {
        Some((key, _)) => Vec::from_iter(values(key).iter().map(|value| format!("{key}={value}"))),
        None => keys(&typed[..typed.rfind('.').map_or(0, |dot| dot + 1)]),
    };
    all.retain(|one| one.starts_with(typed));
    all
}

/// `table` is empty, or ends in a dot.
fn keys(table: &str) -> Vec<String> {
    let with_sign = |name: &String| {
        let complaint = complaint(&format!("{table}{name}=0"));
        let is_table = complaint.contains("a table") || complaint.contains("a map");
        format!("{table}{name}{}", if is_table { '.' } else { '=' })
    };
    let names = expected(&complaint(&format!("{table}\"?\"=0")));
    names.iter().map(with_sign).collect()
}

fn values(key: &str) -> Vec<String> {
    let complaint = complaint(&format!("{key}=\"?\""));
    if complaint.contains("expected a boolean") {
        return vec!["true".to_owned(), "false".to_owned()];
    }
    if key == "reasoning_effort" {
        return super::EFFORTS.map(String::from).into();
    }
    if key == "provider" {
        return super::Config::default().provider_names();
    }
    match complaint.contains("unknown value") {
        true => expected(&complaint),
        false => Vec::new(),
    }
}

fn complaint(assignment: &str) -> String {
    let error = Files::default().parse(&[assignment.to_owned()]).err();
    error.map_or(String::new(), |error| error.root_cause().to_string())
}

/// Those in backticks.
fn expected(complaint: &str) -> Vec<String> {
    let (_, list) = complaint.split_once("expected").unwrap_or_default();
    let line = list.lines().next().unwrap_or_default();
    line.split('`')
        .skip(1)
        .step_by(2)
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::complete;

    #[test]
    fn keys_tables_and_values_complete() {
        let cases: [(&str, &[&str]); 9] = [
            ("sandb", &["sandbox_mode=", "sandbox."]),
            ("sandbox.on", &["sandbox.on_denial="]),
            (
                "sandbox.on_denial=",
                &["sandbox.on_denial=ask", "sandbox.on_denial=refuse"],
            ),
            ("approval_policy=n", &["approval_policy=never"]),
            ("tui.mouse=f", &["tui.mouse=false"]),
            ("mcp_servers.a.ur", &["mcp_servers.a.url="]),
            ("provider=anth", &["provider=anthropic"]),
            ("model=", &[]),
            ("no.such=", &[]),
        ];
        for (typed, expected) in cases {
            assert_eq!(complete(typed), expected, "{typed}");
        }
    }
}
