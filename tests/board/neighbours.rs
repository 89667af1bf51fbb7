//! Conversations that share a folder.

use super::inbox::{card_of, cards, id_of};
use crate::support::model::Request;
use crate::support::*;
use crate::{has, world};

/// Its turn runs until the request is answered.
fn neighbour_at_work(world: &World) -> (String, Request) {
    world.write("shared", "start\n");
    world.write("other", "start\n");
    let id = world.detach(&["Fix the total"]);
    world
        .model
        .exec("echo first >> shared; mkdir node_modules; echo built > node_modules/a");
    (id, world.model.request())
}

#[test]
fn a_write_to_what_another_running_turn_has_changed_is_held_for_a_card_that_names_it() {
    for confinement in Confinement::among([Confinement::Namespaces, Confinement::Landlock]) {
        let world = world!(confinement);
        let model = &world.model;
        let (first, unanswered) = neighbour_at_work(&world);
        let second = world.detach(&["Add a basket"]);
        let harmless = "cat shared; echo second | tee -a other node_modules/a";
        has!(model.exec(harmless), "code 0"; not "Sandbox");

        model.start_exec("sed -i s/first/lost/ shared");
        let card = card_of(&world, &second);
        has!(
            card["title"].to_string(),
            "shared, which",
            first,
            "Fix the total"
        );
        world.run(&["deny", id_of(&card)]).passed();
        has!(
            model.result(),
            "another conversation's running turn has changed it"
        );
        assert_eq!(world.read("shared"), "start\nfirst\n");

        let edit = json!({"path": "shared", "old_string": "start", "new_string": "second"});
        model.start_calls(&[("edit_file", edit)]);
        let card = card_of(&world, &second);
        has!(card.to_string(), "+second", first);
        world.run(&["approve", id_of(&card)]).passed();
        has!(model.result(), "Changed shared");

        unanswered.reply("Fixed.", &[]);
        world.run(&["wait", &first]).passed();
        has!(model.exec("echo later >> shared"), "code 0"; not "Sandbox");
        assert_eq!(world.read("shared"), "second\nfirst\nlater\n");
    }
}

#[test]
fn with_nobody_to_ask_or_a_neighbour_that_has_died_the_write_goes_on() {
    let world = world!();
    let _neighbour = neighbour_at_work(&world);
    let script = world.turn();
    has!(world.model.exec("echo script >> shared"), "code 0"; not "Sandbox");
    world.model.say("Done.");
    script.finish().passed();

    world.kill("perch-host");
    world.detach(&["Add a basket"]);
    has!(world.model.exec("echo next >> shared"), "code 0"; not "Sandbox");
    assert!(cards(&world).is_empty());
}
