//! Each view at two sizes. `cargo insta review` takes a changed one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::config::ThemeChoice;
use crate::store::Conversation;
use crate::tui::input::Decoder;

const NOW_MS: u64 = 1_000_000;
const DIFF: &str = "--- src/cart.py\n+++ src/cart.py\n@@ -3,2 +3,2 @@\n     subtotal = sum(prices)\n-    return subtotal - discount\n+    return subtotal * (100 - discount) / 100\n";
const ANSWER: &str = "# Fixed\nThe discount is **a share** now; see [the rules](https://example.org/rules).\n\n- one\n  1. nested `code`\n- two\n\n> quoted\n\n\
    | Case | What happens to the total |\n|---|---|\n| 10% of 50 | It goes from 40 to 45, which the tests expect |\n\n```python\ntotal([40, 10], 10)  # 45.0\n```";

fn live(app: &mut App, live: Value) {
    app.on_host(FromHost::Live(serde_json::from_value(live).unwrap()));
}

fn record(app: &mut App, kind: &str, mut event: Value) {
    (event["type"], event["seq"], event["time_ms"]) = (
        kind.into(),
        (app.transcript.last_seq + 1).into(),
        (NOW_MS - 12_000).into(),
    );
    app.on_host(FromHost::Record(serde_json::from_value(event).unwrap()));
}

fn session(id: u32, command: &str) -> Value {
    json!({"id": id, "command": command, "state": "running", "tty": true, "conversation": "c1", "cwd": "/home/me/shop", "sandboxed": true, "started_ms": NOW_MS - 300_000})
}

fn press(app: &mut App, keys: &str) {
    Decoder::default()
        .push(keys.as_bytes(), app.now)
        .into_iter()
        .for_each(|(input, bytes)| app.on_input(input, bytes));
}

fn started() -> App {
    let mut app = App::new(
        Config::default(),
        Theme::of(ThemeChoice::Dark),
        "/home/me".into(),
        Size { rows: 24, cols: 80 },
    );
    app.tick(app.now, NOW_MS);
    let overview = json!({"type": "overview", "conversation": "c1", "workspace": "/home/me/shop", "model": "some-model", "approval_policy": "on-request", "sandbox_mode": "workspace-write", "context_window": 1000});
    live(&mut app, overview);
    app
}

fn working() -> App {
    let mut app = started();
    record(&mut app, "user_message", json!({"text": "Fix the total"}));
    record(&mut app, "turn_started", json!({}));
    let call = json!({"id": "a", "name": "exec_command", "arguments": r#"{"cmd": "make test"}"#});
    record(
        &mut app,
        "assistant",
        json!({"reasoning": "First the tests.", "calls": [call]}),
    );
    record(
        &mut app,
        "session_started",
        json!({"session": session(1, "make test"), "call_id": "a"}),
    );
    let output: String = (1..=12)
        .map(|number| format!("test {number} ok\n"))
        .collect();
    record(
        &mut app,
        "session_report",
        json!({"session": 1, "report": {"call_id": "a", "state": "exited", "exit": {"code": 2}, "timed_out": false, "run_ms": 3400, "output": output}}),
    );
    let receipt = json!({"operation": "write", "target": "/srv/report", "program": "tee", "rule": "outside_writable_roots", "grant": {"folder": "/srv"}, "certainty": "confirmed", "outcome": "refused", "count": 3});
    record(
        &mut app,
        "receipt",
        json!({"session": 1, "index": 0, "receipt": receipt}),
    );
    record(
        &mut app,
        "tool_result",
        json!({"call_id": "a", "text": "told"}),
    );
    record(
        &mut app,
        "usage",
        json!({"input_tokens": 400, "cached_tokens": 0, "output_tokens": 20}),
    );
    app
}

fn with_sessions() -> App {
    let mut app = working();
    let listed = |id, command, input, ports| json!({"info": session(id, command), "input": input, "is_held": false, "is_full_screen": false, "ports": ports});
    let sessions = [
        listed(
            2,
            "npm run dev",
            "not_wanted",
            json!([{"number": 5173, "published": true}]),
        ),
        listed(3, "sudo make install", "password", json!([])),
    ];
    live(&mut app, json!({"type": "sessions", "sessions": sessions}));
    app.peek.take_frame(
        "Building…\r\nPassword: ",
        Size {
            rows: 40,
            cols: 120,
        },
    );
    app
}

fn with_card(kind: &str, subject: &str) -> App {
    let mut app = working();
    let choices = [
        ("once", "do it once"),
        ("conversation", "allow it in this conversation"),
        ("no", "don't"),
    ]
    .map(|(answer, effect)| json!({"answer": answer, "effect": effect}));
    for id in [1, 2] {
        let card = json!({"id": id, "kind": kind, "title": "Do this?", "subject": subject, "cwd": "/home/me/shop", "reason": "The task needs it.", "warnings": ["Mind this."], "choices": choices});
        record(&mut app, "approval_requested", json!({"card": card}));
    }
    app.tick(app.now, NOW_MS);
    app.tick(app.now + Duration::from_secs(5), NOW_MS);
    app
}

fn screen(app: &mut App, cols: u16, rows: u16) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, cols, rows));
    app.draw(&mut buffer);
    let row = |cells: &[ratatui::buffer::Cell]| {
        let shown = cells.iter().scan(0, |covered: &mut usize, cell| {
            Some(
                if std::mem::replace(covered, cell.symbol().width().saturating_sub(1)) > 0 {
                    ""
                } else {
                    cell.symbol()
                },
            )
        });
        format!("{}\n", shown.collect::<String>().trim_end())
    };
    buffer.content.chunks(cols.into()).map(row).collect()
}

fn views() -> Vec<(&'static str, App)> {
    let after = |mut app: App, change: &dyn Fn(&mut App)| {
        change(&mut app);
        app
    };
    let conversation = |id: &str, title: &str| Conversation {
        id: ConversationId(id.into()),
        workspace: "/home/me/shop".into(),
        title: title.into(),
        updated_ms: 0,
        overrides: Vec::new(),
    };
    vec![
        ("start", started()),
        ("first_run", after(started(), &App::choose_provider)),
        (
            "command_and_receipt",
            after(working(), &|app| {
                record(app, "queued", json!({"text": "and the docs"}))
            }),
        ),
        (
            "markdown",
            after(started(), &|app| {
                record(app, "assistant", json!({"text": ANSWER}))
            }),
        ),
        (
            "change_and_plan",
            after(started(), &|app| {
                record(
                    app,
                    "plan",
                    json!({"steps": [{"step": "Find it", "status": "completed"}, {"step": "Fix it", "status": "in_progress"}, {"step": "Test", "status": "pending"}]}),
                );
                record(
                    app,
                    "file_changed",
                    json!({"path": "src/cart.py", "diff": DIFF}),
                );
            }),
        ),
        (
            "draft",
            after(started(), &|app| {
                press(
                    app,
                    "漢字 and a line that is long enough to be wrapped\n\tsecond",
                )
            }),
        ),
        ("completion", after(started(), &|app| press(app, "/c"))),
        (
            "long_card",
            with_card(
                "escalation",
                &format!("echo \u{1b}[2J\u{200b}{}", " &&\n  make".repeat(30)),
            ),
        ),
        ("edit_card", with_card("edit", DIFF)),
        ("pane", after(with_sessions(), &|app| press(app, "\x13"))),
        (
            "sessions",
            after(with_sessions(), &|app| press(app, "/ps\r")),
        ),
        (
            "search",
            after(working(), &|app| {
                screen(app, 80, 24);
                press(app, "\x1b/test 2");
            }),
        ),
        (
            "resume",
            after(started(), &|app| {
                app.choose_conversation(
                    ConversationMenu::Resume,
                    vec![
                        conversation("c2", "Fix the total"),
                        conversation("c3", "Add a basket"),
                    ],
                )
            }),
        ),
        (
            "diff",
            after(started(), &|app| {
                live(app, json!({"type": "diff", "text": DIFF}))
            }),
        ),
        ("help", after(started(), &|app| press(app, "/help\r"))),
    ]
}

#[test]
fn each_view_at_two_sizes() {
    for (name, mut app) in views() {
        let both = [(120, 26), (40, 20)]
            .map(|(cols, rows)| format!("{cols}x{rows}:\n{}", screen(&mut app, cols, rows)))
            .join("\n");
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, { insta::assert_snapshot!(name, both) });
    }
}

#[test]
fn each_view_draws_in_any_tiny_window() {
    for (name, mut app) in views() {
        for (cols, rows) in (1..14).flat_map(|cols| (1..9).map(move |rows| (cols, rows))) {
            assert_eq!(
                screen(&mut app, cols, rows).lines().count(),
                usize::from(rows),
                "{name}"
            );
        }
    }
}

#[test]
fn a_frame_lays_out_only_what_it_shows_and_an_idle_one_sets_no_clock() {
    let mut app = started();
    (0..10_000).for_each(|number| {
        record(
            &mut app,
            "user_message",
            json!({"text": format!("message {number}")}),
        )
    });
    assert!(screen(&mut app, 80, 24).contains("message 9999"));
    press(&mut app, "\x1b[1;5H");
    assert!(screen(&mut app, 80, 24).contains("message 0"));
    assert!(app.transcript.laid_out_entries() < 30 && app.deadline().is_none());
}

#[test]
fn the_rest_of_a_password_does_not_reach_the_draft_when_its_session_ends() {
    let mut app = with_sessions();
    press(&mut app, "\x13dummy-");
    live(&mut app, json!({"type": "sessions", "sessions": []}));
    press(&mut app, "rest\r");
    press(&mut app, "next");
    assert!(
        app.draft.text() == "next"
            && !app
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Submit(_)))
    );
}

fn has_answered(app: &App) -> bool {
    app.effects
        .iter()
        .any(|effect| matches!(effect, Effect::Send(Op::Answer { .. })))
}

#[test]
fn slow_typing_answers_no_card_and_enter_confirms_a_key_at_once() {
    for (words, gap_ms) in [("yes, no", 400), ("and so", 900)] {
        let mut app = with_card("command", "make");
        for key in words.chars() {
            press(&mut app, &key.to_string());
            app.tick(app.now + Duration::from_millis(gap_ms), NOW_MS);
            app.on_silence(app.now);
        }
        assert!(app.draft.text() == words && !has_answered(&app));
    }
    let mut app = with_card("command", "make");
    ["a", "\r"].iter().for_each(|key| press(&mut app, key));
    app.on_silence(app.now);
    assert!(has_answered(&app));
}

#[test]
fn a_stall_between_two_keys_is_no_pause() {
    let mut app = with_card("command", "make");
    press(&mut app, "y");
    app.tick(app.now + Duration::from_secs(5), NOW_MS);
    press(&mut app, "es");
    app.on_silence(app.now);
    assert!(app.draft.text() == "yes" && !has_answered(&app));
    assert!(screen(&mut app, 80, 24).contains("keys go to the draft until you pause"));
}

#[test]
fn a_draft_from_elsewhere_drops_the_old_ones_suggestions() {
    let mut app = started();
    app.set_files(vec!["src/main.rs".to_owned()]);
    press(&mut app, "hello @src");
    app.set_draft("hi");
    press(&mut app, "\r");
    assert!(matches!(app.effects.last(), Some(Effect::Submit(text)) if text == "hi"));
}

#[test]
fn a_command_that_only_mentions_a_patch_stays_in_the_transcript() {
    let mut app = started();
    let arguments = json!({"cmd": "rm f # apply_patch *** Begin Patch"}).to_string();
    record(
        &mut app,
        "assistant",
        json!({"calls": [{"id": "a", "name": "exec_command", "arguments": arguments}]}),
    );
    record(
        &mut app,
        "tool_result",
        json!({"call_id": "a", "text": "told"}),
    );
    assert!(screen(&mut app, 80, 24).contains("$ rm f"));
}

#[test]
fn the_chosen_session_stays_chosen_when_an_earlier_one_ends() {
    let mut app = with_sessions();
    app.sessions.insert(0, app.sessions[0].clone());
    app.sessions[0].info.id = SessionId(1);
    app.choose_session();
    press(&mut app, "\x1b[B");
    app.on_sessions(app.sessions[1..].to_vec());
    assert_eq!(app.previewed_session(), Some(SessionId(2)));
}

#[test]
fn cutting_and_yanking_stops_at_the_drafts_limit() {
    let mut app = started();
    app.set_draft(&"word ".repeat(100_000));
    press(&mut app, "\x15\x19\x19\x19\x19\x19\x19");
    assert_eq!(app.draft.text().len(), 2_000_000);
    assert!(
        app.flash
            .is_some_and(|(text, _)| text.contains("limit of 2 MiB"))
    );
}
