//! What keys do, and how much work they take.

use super::*;

#[test]
fn a_frame_lays_out_only_what_it_shows_and_an_idle_one_sets_no_clock() {
    let mut app = started();
    for number in 0..10_000 {
        app.record("user_message", json!({"text": format!("message {number}")}));
    }
    assert!(app.shows("message 9999"));
    app.press("\x1b[1;5H");
    assert!(app.shows("message 0"));
    assert!(app.view.chat.transcript.laid_out_entries() < 30);
    assert!(app.view.deadline(&app.window).is_none());
}

/// The most bytes of the draft that any one key reads or copies, with the frame that follows it.
fn worst_work_per_key(draft: &str) -> usize {
    let letters = ["漢", " ", "@", "/", "\x7f"];
    let arrows = ["\x1b[D", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[B"];
    let words = ["\x1bb", "\x1bf", "\x17", "\x19", "\x1f"];
    let far_end = ["\x01", "x", "\x1b[3~", "\x1bd", "\x05", "y", "\t"];

    let mut app = started();
    app.view.chat.draft.set(draft);
    app.screen(80, 24);
    app.view.chat.draft.editor().take_work();

    let mut worst = 0;
    for key in [&letters[..], &arrows, &words, &far_end].concat() {
        app.press(key);
        app.screen(80, 24);
        worst = worst.max(app.view.chat.draft.editor().take_work());
    }
    worst
}

#[test]
fn the_work_of_a_key_does_not_grow_with_the_draft() {
    for unit in ["日本語の文章。", "some words ", "a short line\n", "x"] {
        let of_size = |bytes: usize| worst_work_per_key(&unit.repeat(bytes / unit.len()));
        let small = of_size(16_000);
        let large = of_size(1_000_000);
        assert!(large < 2 * small, "{unit:?}: {small} bytes, then {large}");
    }
}

#[test]
fn the_rest_of_a_password_does_not_reach_the_draft_when_its_session_ends() {
    let mut app = typed(with_sessions(), "\x13dummy-");
    app.live(json!({"type": "sessions", "sessions": []}));
    app.press("rest\r");
    app.press("next");
    assert_eq!(app.draft(), "next");
    let effects = app.view.take_effects();
    assert!(
        !effects
            .iter()
            .any(|effect| matches!(effect, Effect::Submit(_)))
    );
}

#[test]
fn slow_typing_answers_no_card_and_enter_confirms_a_key_at_once() {
    for (words, gap_ms) in [("yes, no", 400), ("and so", 900)] {
        let mut app = with_card("command", "make");
        for key in words.chars() {
            app.press(&key.to_string());
            app.pass_time(gap_ms);
            app.hear_silence();
        }
        assert!(app.draft() == words && !app.has_answered());
    }
    let mut app = typed(with_card("command", "make"), "a\r");
    app.hear_silence();
    assert!(app.has_answered());
}

#[test]
fn a_stall_between_two_keys_is_no_pause() {
    let mut app = typed(with_card("command", "make"), "y");
    app.pass_time(5000);
    app.press("es");
    app.hear_silence();
    assert!(app.draft() == "yes" && !app.has_answered());
    assert!(app.shows("keys go to the draft until you pause"));
}

#[test]
fn a_key_that_goes_to_a_dialog_disarms_the_card_under_it() {
    let mut app = with_card("command", "make");
    app.live(json!({"type": "models", "names": ["one"]}));
    app.press(ESC);
    app.press("y");
    app.pass_time(5000);
    app.hear_silence();
    assert!(app.draft() == "y" && !app.has_answered());
}

#[test]
fn esc_answers_no_card_and_a_card_that_was_put_aside_opens_again() {
    for opener in ["\x1ba", "/answer\r"] {
        let mut app = with_card("hold", "git add .");
        app.view.take_effects();
        app.press(ESC);
        assert!(matches!(
            app.view.take_effects()[..],
            [Effect::Send(Op::Interrupt)]
        ));

        app.record("turn_ended", json!({"outcome": {"status": "interrupted"}}));
        app.press(ESC);
        assert!(!app.shows("Approval"));
        app.press(opener);
        assert!(app.shows("Approval (1 of 2)"));
        app.press(ESC);
        assert!(!app.has_answered());
    }
}

#[test]
fn a_message_that_is_sent_as_it_is_taken_back_stays_out_of_the_draft() {
    let mut app = working();
    app.record("queued", json!({"text": "use tabs"}));
    app.press("\x1b[1;3A");
    assert!(app.draft().is_empty() && app.view.is_waiting_for_host(&app.window));

    app.record("user_message", json!({"text": "use tabs"}));
    app.record("queue_emptied", json!({}));
    app.record("queue_emptied", json!({}));
    assert!(app.draft().is_empty() && !app.view.is_waiting_for_host(&app.window));
    assert!(app.shows("has just been sent"));
}

#[test]
fn a_command_with_the_wrong_arguments_keeps_the_draft() {
    for line in [
        "/new feature, please",
        "/kill it",
        "/model a b",
        "/copy this",
    ] {
        let mut app = typed(started(), &format!("{line}\r"));
        assert_eq!(app.draft(), line);
        assert!(
            app.shows("Use it as /")
                && app
                    .view
                    .take_effects()
                    .iter()
                    .all(|effect| matches!(effect, Effect::LoadCommands))
        );
    }
}

#[test]
fn only_ctrl_d_quits_from_an_empty_draft() {
    for (key, quits) in [("\x04", true), ("\x1b[3~", false), ("\x1b[57426u", false)] {
        let effects = typed(started(), key).view.take_effects();
        assert_eq!(matches!(effects[..], [Effect::Quit]), quits, "{key:?}");
    }
}

#[test]
fn a_draft_from_elsewhere_drops_the_old_ones_suggestions() {
    let mut app = started();
    app.view
        .layer::<Suggestions>()
        .unwrap()
        .set_files(vec!["src/main.rs".to_owned()]);
    app.press("hello @src");
    app.view.chat.draft.set("hi");
    app.press("\r");
    assert!(matches!(app.view.take_effects().last(), Some(Effect::Submit(text)) if text == "hi"));
}

#[test]
fn a_command_that_only_mentions_a_patch_stays_in_the_transcript() {
    let arguments = json!({"cmd": "rm f # apply_patch *** Begin Patch"}).to_string();
    let call = json!({"id": "a", "name": "exec_command", "arguments": arguments});
    let mut app = started();
    app.record("assistant", json!({"calls": [call]}));
    app.record("tool_result", json!({"call_id": "a", "text": "told"}));
    assert!(app.shows("$ rm f"));
}

#[test]
fn the_chosen_session_stays_chosen_when_an_earlier_one_ends() {
    let sessions = [1, 2, 3].map(|id| live_session(id, "sleep 9", "not_wanted"));
    let mut app = started();
    app.live(json!({"type": "sessions", "sessions": sessions}));
    app.press("/ps\r");
    app.press("\x1b[B");
    app.live(json!({"type": "sessions", "sessions": sessions[1..]}));
    assert_eq!(app.view.chat.followed.unwrap().session, SessionId(2));
}

#[test]
fn cutting_and_yanking_stops_at_the_drafts_limit() {
    let mut app = started();
    app.view.chat.draft.set(&"word ".repeat(100_000));
    app.press("\x15\x19\x19\x19\x19\x19\x19");
    assert_eq!(app.draft().len(), 2_000_000);
    assert!(app.shows("limit of 2 MiB"));
}
