//! `/help`, whose text is also the end of the manual's page on keys.

use anyhow::Result;

use super::TABLE;
use crate::config::{Action, Keys, spelling};
use crate::tui::layers::Pager;
use crate::tui::view::Context;

const COMMANDS_HEAD: &str = "\
## Commands

| Command | Does |
|---|---|
| `!CMD` | Run a command on a terminal, in the sandbox |
| `!!CMD` | The same, outside the sandbox |
| `@FILE` | Attach a file or an image |
| `/NAME ARGUMENTS` | Run a Markdown command, a skill or an MCP prompt; typing `/` lists them |
";

const KEYS_HEAD: &str = "
## Keys

A card takes `y`, `a`, `p`, `g` or `n`, and `m` to refuse with a message.

| Keys | Does | Name in `[keys]` |
|---|---|---|
";

pub fn show(_: &str, cx: &mut Context) -> Result<()> {
    let text = markdown(&cx.window.config.keys);
    cx.push(Pager::of_markdown("Help", text, cx.window.theme));
    Ok(())
}

fn markdown(keys: &Keys) -> String {
    let mut help = COMMANDS_HEAD.to_owned();
    for command in TABLE {
        let form = command.form().replace('|', "\\|");
        help += &format!("| `{form}` | {} |\n", command.help);
    }

    help += KEYS_HEAD;
    for (action, _, does) in Action::TABLE {
        let names: Vec<String> = keys
            .of(*action)
            .iter()
            .map(|key| format!("`{key}`"))
            .collect();
        help += &format!("| {} | {does} | {} |\n", names.join(" "), spelling(action));
    }
    help
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_command_and_key() {
        let help = super::markdown(&Default::default());
        assert!(
            include_str!("../../../docs/keys.md").ends_with(&help),
            "docs/keys.md should end with:\n{help}"
        );
    }
}
