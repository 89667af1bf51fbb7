//! Each view at two sizes. `cargo insta review` takes a changed one.

mod keys;

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::dialogs;
use super::effect::Effect;
use super::input::Decoder;
use super::layers::{Event, Suggestions};
use super::theme::Theme;
use super::view::{Context, View};
use super::window::Window;
use crate::client::roll::{Entry, Health};
use crate::config::{Config, ThemeChoice};
use crate::protocol::host::Op;
use crate::protocol::session::Size;
use crate::protocol::standing::Standing;
use crate::protocol::{ConversationId, SessionId};
use crate::store::Conversation;

const NOW_MS: u64 = 1_000_000;
const DIFF: &str = "\
--- src/cart.py
+++ src/cart.py
@@ -3,2 +3,2 @@
     subtotal = sum(prices)
-    return subtotal - discount
+    return subtotal * (100 - discount) / 100
";
const ANSWER: &str = "\
# Fixed
The discount is **a share** now; see [the rules](https://example.org/rules).

- one
  1. nested `code`
- two

> quoted

| Case | What happens to the total |
|---|---|
| 10% of 50 | It goes from 40 to 45, which the tests expect |

```python
total([40, 10], 10)  # 45.0
```";
const ESC: &str = "\x1b[27u";

/// A view with no shell around it.
struct App {
    window: Window,
    view: View,
}

impl App {
    fn live(&mut self, live: Value) {
        self.view
            .on_live(serde_json::from_value(live).unwrap(), &mut self.window);
        self.view.update(&mut self.window);
    }

    fn record(&mut self, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        event["seq"] = (self.view.chat.transcript.last_seq + 1).into();
        event["time_ms"] = (NOW_MS - 12_000).into();
        let mut record = serde_json::from_value(event).unwrap();
        crate::client::describe_old(&mut record);
        self.view.on_record(record, &mut self.window);
        self.view.update(&mut self.window);
    }

    fn press(&mut self, keys: &str) {
        for (input, bytes) in Decoder::default().push(keys.as_bytes(), self.window.now) {
            self.view.on_input(input, bytes, &mut self.window);
        }
    }

    fn with(&mut self, act: impl FnOnce(&mut Context)) {
        self.view.with(&mut self.window, act);
    }

    fn pass_time(&mut self, ms: u64) {
        self.window
            .set_clock(self.window.now + Duration::from_millis(ms), NOW_MS);
        self.view.update(&mut self.window);
    }

    fn hear_silence(&mut self) {
        self.view
            .offer(Event::Silence(self.window.now), &mut self.window);
    }

    fn draft(&self) -> String {
        self.view.chat.draft.editor().text()
    }

    fn has_answered(&mut self) -> bool {
        let effects = self.view.take_effects();
        effects
            .iter()
            .any(|effect| matches!(effect, Effect::Send(Op::Answer { .. })))
    }

    fn screen(&mut self, cols: u16, rows: u16) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, cols, rows));
        self.view.draw(&mut buffer, &mut self.window);

        let mut screen = String::new();
        for cells in buffer.content.chunks(cols.into()) {
            let mut line = String::new();
            let mut column = 0;
            while let Some(cell) = cells.get(column) {
                line += cell.symbol();
                column += cell.symbol().width().max(1);
            }
            screen += line.trim_end();
            screen += "\n";
        }
        screen
    }

    fn shows(&mut self, text: &str) -> bool {
        self.screen(80, 24).contains(text)
    }
}

fn session(id: u32, command: &str) -> Value {
    json!({
        "id": id, "command": command, "state": "running", "tty": true, "conversation": "c1",
        "cwd": "/home/me/shop", "sandboxed": true, "started_ms": NOW_MS - 300_000,
    })
}

fn live_session(id: u32, command: &str, input: &str) -> Value {
    json!({
        "info": session(id, command), "input": input,
        "is_held": false, "is_full_screen": false, "ports": [],
    })
}

fn started() -> App {
    let theme = Theme::of(ThemeChoice::Dark);
    let size = Size { rows: 24, cols: 80 };
    let window = Window::new(Config::default(), theme, "/home/me".into(), size);
    let view = View::new(&window);

    let mut app = App { window, view };
    app.pass_time(0);
    app.live(json!({
        "type": "overview", "conversation": "c1", "workspace": "/home/me/shop",
        "model": "some-model", "approval_policy": "on-request",
        "sandbox_mode": "workspace-write", "context_window": 1000,
    }));
    app
}

fn working() -> App {
    let call = json!({"id": "a", "name": "exec_command", "arguments": r#"{"cmd": "make test"}"#});
    let output: String = (1..=12)
        .map(|number| format!("test {number} ok\n"))
        .collect();
    let report = json!({
        "call_id": "a", "state": "exited", "exit": {"code": 2},
        "timed_out": false, "run_ms": 3400, "output": output,
    });
    let receipt = json!({
        "operation": "write", "target": "/srv/report", "program": "tee",
        "rule": "outside_writable_roots", "grant": {"folder": "/srv"},
        "certainty": "confirmed", "outcome": "refused", "count": 3,
    });

    let mut app = started();
    app.record("user_message", json!({"text": "Fix the total"}));
    app.record("turn_started", json!({}));
    app.record(
        "assistant",
        json!({"reasoning": "First the tests.", "calls": [call]}),
    );
    app.record(
        "session_started",
        json!({"session": session(1, "make test"), "call_id": "a"}),
    );
    app.record("session_report", json!({"session": 1, "report": report}));
    app.record(
        "receipt",
        json!({"session": 1, "index": 0, "receipt": receipt}),
    );
    app.record("tool_result", json!({"call_id": "a", "text": "told"}));
    app.record(
        "usage",
        json!({"input_tokens": 400, "cached_tokens": 0, "output_tokens": 20}),
    );
    app
}

fn with_sessions() -> App {
    let mut server = live_session(2, "npm run dev", "not_wanted");
    server["ports"] = json!([{"number": 5173, "published": true}]);
    let install = live_session(3, "sudo make install", "password");

    let mut app = working();
    app.live(json!({"type": "sessions", "sessions": [server, install]}));
    let size = Size {
        rows: 40,
        cols: 120,
    };
    app.view
        .chat
        .peek
        .take_frame("Building…\r\nPassword: ", size);
    app
}

fn with_card(kind: &str, subject: &str) -> App {
    let choices = json!([
        {"answer": "once", "effect": "do it once"},
        {"answer": "conversation", "effect": "allow it in this conversation"},
        {"answer": "no", "effect": "don't"},
    ]);
    let mut app = working();
    for id in [1, 2] {
        let card = json!({
            "id": id, "kind": kind, "title": "Do this?", "subject": subject, "cwd": "/home/me/shop",
            "reason": "The task needs it.", "warnings": ["Mind this."], "choices": choices,
        });
        app.record("approval_requested", json!({"card": card}));
    }
    app.pass_time(5000);
    app
}

fn after(mut app: App, change: impl FnOnce(&mut App)) -> App {
    change(&mut app);
    app
}

fn typed(app: App, keys: &str) -> App {
    after(app, |app| app.press(keys))
}

fn show_change_and_plan(app: &mut App) {
    let steps = json!([
        {"step": "Find it", "status": "completed"},
        {"step": "Fix it", "status": "in_progress"},
        {"step": "Test", "status": "pending"},
    ]);
    app.record("plan", json!({"steps": steps}));
    app.record("file_changed", json!({"path": "src/cart.py", "diff": DIFF}));
}

fn conversation(id: &str, title: &str) -> Conversation {
    Conversation {
        id: ConversationId(id.into()),
        workspace: "/home/me/shop".to_owned().into(),
        title: title.into(),
        updated_ms: 0,
        overrides: Vec::new(),
    }
}

fn choose_to_resume(app: &mut App) {
    let others = vec![
        conversation("c2", "Fix the total"),
        conversation("c3", "Add a basket"),
    ];
    app.with(|cx| dialogs::choose_to_resume(others, cx));
}

fn board() -> App {
    let entry = |title: &str, host, standing: Value| Entry {
        conversation: conversation(&format!("c{}", title.len()), title),
        project: "/home/me/shop".to_owned().into(),
        standing: Standing {
            title: title.to_owned(),
            branch: Some("perch/fix".to_owned()),
            ..serde_json::from_value(standing).unwrap()
        },
        is_unread: true,
        is_applied: false,
        host,
    };
    let mut server = live_session(2, "npm run dev", "not_wanted");
    server["ports"] = json!([{"number": 3000, "published": false, "moved_to": 41873}]);
    let asking = json!({
        "cards": [[1, "Do this?"]], "sessions": [server], "cost_usd": 0.42,
        "lines": {"added": 12, "removed": 3},
    });

    let mut app = with_card("command", "make");
    let chat = std::mem::replace(&mut app.view, View::of_board(&app.window)).chat;
    app.view.chat = chat;
    app.window.roster.folder = Some("/home/me/shop".to_owned().into());
    app.window.roster.refill(vec![
        entry("Fix the total", Health::Answers, asking),
        entry("Add a basket", Health::Gone, json!({"is_working": true})),
        entry(
            "Tidy \u{1b}[2J up",
            Health::Gone,
            json!({"doing": "It is tidy."}),
        ),
    ]);
    app.pass_time(0);
    app
}

fn views() -> Vec<(&'static str, App)> {
    let choose_provider = |app: &mut App| app.with(dialogs::choose_provider);
    let queue = |app: &mut App| app.record("queued", json!({"text": "and the docs"}));
    let answer = |app: &mut App| app.record("assistant", json!({"text": ANSWER}));
    let diff = |app: &mut App| app.live(json!({"type": "diff", "text": DIFF}));
    let search = |app: &mut App| {
        app.screen(80, 24);
        app.press("\x1b/test 2");
    };
    let draft = "漢字 and a line that is long enough to be wrapped\n\tsecond";
    let long_command = format!("echo \u{1b}[2J\u{200b}{}", " &&\n  make".repeat(30));
    vec![
        ("start", started()),
        ("first_run", after(started(), choose_provider)),
        ("command_and_receipt", after(working(), queue)),
        ("markdown", after(started(), answer)),
        ("change_and_plan", after(started(), show_change_and_plan)),
        ("draft", typed(started(), draft)),
        ("completion", typed(started(), "/c")),
        ("long_card", with_card("escalation", &long_command)),
        ("edit_card", with_card("edit", DIFF)),
        ("card_aside", typed(with_card("hold", "git add ."), ESC)),
        ("pane", typed(with_sessions(), "\x13")),
        ("sessions", typed(with_sessions(), "/ps\r")),
        ("search", after(working(), search)),
        ("resume", after(started(), choose_to_resume)),
        ("diff", after(started(), diff)),
        ("board", board()),
        ("help", typed(started(), "/help\r")),
    ]
}

#[test]
fn each_view_at_two_sizes() {
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (name, mut app) in views() {
        let both = [(120, 26), (40, 20)]
            .map(|(cols, rows)| format!("{cols}x{rows}:\n{}", app.screen(cols, rows)))
            .join("\n");
        settings.bind(|| insta::assert_snapshot!(name, both));
    }
}

#[test]
fn each_view_draws_in_any_tiny_window() {
    for (name, mut app) in views() {
        for cols in 1..14 {
            for rows in 1..9 {
                let lines = app.screen(cols, rows).lines().count();
                assert_eq!(lines, usize::from(rows), "{name}");
            }
        }
    }
}
