use crate::desk::Desk;
use crate::has;

#[test]
fn a_repositorys_settings_apply_while_they_are_trusted() {
    let desk = Desk::new();
    desk.write(".perch/config.toml", "model = 'of-the-repository'");
    let is_used = || {
        let status = desk.run(&["exec", "/status"]).passed();
        status.contains("of-the-repository")
    };

    assert!(!is_used());
    desk.run(&["trust", "--yes"]).passed();
    assert!(is_used());
    desk.run(&["trust", "--revoke"]).passed();
    assert!(!is_used());
}

#[test]
fn a_command_in_a_folder_is_named_with_a_colon() {
    let desk = Desk::new();
    desk.write(".claude/commands/team/fix.md", "Fix it.");
    has!(desk.run(&["exec", "/context"]).passed(), "/team:fix");
}
