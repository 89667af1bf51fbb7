//! Pictures of the real screen, in each view, light and dark.
//!
//! `cargo test --test perch pictures -- --ignored` writes them to `target/tmp/pictures`, and the
//! README's to `assets`.

use std::fmt::Write;
use std::path::Path;

use vt100::{Cell, Color};

use crate::support::tty::ESC;
use crate::support::*;
use crate::{needs, world};

const CELL: (f32, f32) = (8.4, 18.0);
const SOURCE: &str = "def total(prices, discount):\n    \"\"\"The sum, less a discount in percent.\"\"\"\n    subtotal = sum(prices)\n    return subtotal - discount\n\n\nassert total([40, 10], 10) == 45\n";
const ANSWER: &str = "The discount was **subtracted as an amount**, and is now a share of the subtotal.\n\n| Prices | Discount | Before | After |\n|---|---|---|---|\n| 40, 10 | 10% | 40 | 45 |\n\n```python\ntotal([40, 10], 10)  # 45.0\n```";

#[test]
#[ignore = "makes pictures"]
fn pictures() {
    needs!("python3", "git");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pictures");
    std::fs::create_dir_all(&folder).unwrap();
    for theme in ["dark", "light"] {
        let world = world!();
        world.set(&format!("model = \"scripted\"\ntui.theme = \"{theme}\""));
        world.set_env("COLORTERM", "truecolor");
        world.write("../home/shop/cart.py", SOURCE);
        world.shell("cd ~/shop; git init -q; mkdir ~/reports");
        let tty = Tty::spawn(world.perch(&["-C", "../home/shop"]), 36, 132);
        let model = &world.model;
        let save = |name: &str, text: &str| {
            tty.wait_for(text);
            std::fs::write(
                folder.join(format!("{theme}-{name}.svg")),
                tty.look(|seen| svg(seen.parser.screen(), theme == "light")),
            )
            .unwrap();
        };
        save("start", "scripted ·");
        tty.enter("The cart's total is wrong. Find out why, and fix it.");
        model.request().reply(
            "I'll step through it.",
            &[(
                "a".into(),
                "exec_command",
                json!({"cmd": "python3 -m pdb cart.py", "tty": true}).to_string(),
            )],
        );
        model.type_in(1, "tbreak 4\ncontinue\n");
        model.type_in(1, "p subtotal, discount\n");
        model.call("edit_file", json!({"path": "cart.py", "old_string": "subtotal - discount", "new_string": "subtotal * (100 - discount) / 100"}));
        model.exec("python3 cart.py && echo passed");
        model.say(ANSWER);
        tty.wait_for_absence("Working");
        save("answer", "45.0");
        tty.enter("Save a report, and commit.");
        model.call("update_plan", json!({"plan": [{"step": "Save the report", "status": "in_progress"}, {"step": "Commit", "status": "pending"}]}));
        model.start_exec("python3 cart.py > ~/reports/cart.txt");
        save("hold", "ready for your answer");
        tty.answer("n");
        model.start_calls(&[("exec_command", json!({"cmd": "git add -A && git commit -m 'Fix the discount'", "sandbox_permissions": "require_escalated", "justification": "Commit the fix."}))]);
        save("escalation", "ready for your answer");
        tty.send(ESC);
        tty.wait_for("Interrupted");
        for (line, name, text, close) in [
            ("/ps", "ps", "x kill", "q"),
            ("/diff", "diff", "What the agent", "q"),
            ("/help", "help", "Commands", "q"),
            ("/provider", "providers", "Ollama", "\x1b[27u"),
        ] {
            tty.send(format!("{line}\r"));
            save(name, text);
            tty.send(close);
            tty.wait_for_absence(text);
        }
        tty.send("/co");
        save("completion", "/compact");
    }
    let assets = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets");
    readme_picture(&assets.join("screen.svg"));
    board_picture(&assets.join("board.svg"));
}

fn board_picture(file: &Path) {
    let world = world!(Confinement::Namespaces);
    let model = &world.model;
    world.set("model = \"scripted\"\ntui.theme = \"dark\"");
    world.set_env("COLORTERM", "truecolor");
    // The worktrees are then under the home folder, as they are for a person.
    world.write(
        "../home/.perch/config.toml",
        world.read("../perch/config.toml"),
    );
    world.set_env("PERCH_HOME", world.name("../home/.perch"));
    world.write("cart.py", SOURCE);
    world.make_repository();
    world.shell("cp -r . ~/shop");

    let start = |name: &str, task: &str| {
        world.detach(&["-C", "../home/shop", "--worktree", name, task]);
        model.exec_with(
            "python3 -um http.server 3000 -b 127.0.0.1",
            json!({"wait_for": "Serving"}),
        );
    };
    start("basket", "Add a basket page");
    model.exec("seq 48 > basket.html");
    model.say("The basket page is ready to try.");
    start("search", "Make the search ignore case");
    model.start_exec("sleep 60 && make test");
    until("its session", || world.sessions().len() == 4);
    start("total", "Fix the cart's total");
    model.call("read_file", json!({"path": "cart.py"}));
    model.exec("grep -rn total --include=*.py .");
    model.call("edit_file", json!({"path": "cart.py", "old_string": "subtotal - discount", "new_string": "subtotal * (100 - discount) / 100"}));
    model.start_exec("git commit -am 'Take the discount as a share'");

    let tty = Tty::spawn(
        world.perch(&["-C", "../home/shop", "board", "--worktree"]),
        34,
        116,
    );
    tty.wait_for("+1 -1  2 sessions");
    tty.send("\x1b[H");
    let screen = tty.wait_for("ready for your answer");
    assert!(!screen.contains(world.root.to_str().unwrap()), "{screen}");
    std::fs::write(file, tty.look(|seen| svg(seen.parser.screen(), false))).unwrap();
}

fn readme_picture(file: &Path) {
    needs!("vim", "curl");
    let world = world!();
    world.set("model = \"scripted\"\ntui.theme = \"dark\"");
    world.set_env("COLORTERM", "truecolor");
    world.write("../home/shop/cart.py", SOURCE);
    let tty = Tty::spawn(world.perch(&["-C", "../home/shop"]), 44, 128);
    let model = &world.model;
    tty.wait_for("scripted ·");
    tty.enter("Fix the cart's total, then check it against the price list.");
    model.call("edit_file", json!({"path": "cart.py", "old_string": "subtotal - discount", "new_string": "subtotal * (100 - discount) / 100"}));
    model.open_tty("vim -u DEFAULTS -n +4 cart.py");
    model.request().reply(
        "The discount is now a share. It is open in vim for you.",
        &[(
            "a".into(),
            "exec_command",
            json!({"cmd": "curl -sf http://prices.test/list"}).to_string(),
        )],
    );
    let screen = tty.wait_for("ready for your answer");
    assert!(!screen.contains(world.root.to_str().unwrap()), "{screen}");
    std::fs::write(file, tty.look(|seen| svg(seen.parser.screen(), false))).unwrap();
}

fn svg(screen: &vt100::Screen, is_light: bool) -> String {
    let rows = screen.size().0.get();
    let cols = screen.size().1.get();
    let (ink, paper) = if is_light {
        ("#24292f", "#ffffff")
    } else {
        ("#d8dee4", "#14171c")
    };
    let width = f32::from(cols + 2) * CELL.0;
    let height = f32::from(rows + 1) * CELL.1;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14" xml:space="preserve">"#
    );
    write!(
        svg,
        r#"<rect width="{width}" height="{height}" rx="8" fill="{paper}"/>"#
    )
    .unwrap();
    for row in 0..rows {
        let cells: Vec<(u16, &Cell)> = (0..cols)
            .filter_map(|column| Some((column, screen.cell(row, column)?)))
            .collect();
        let looks = |cell: &Cell| {
            (
                cell.fgcolor(),
                cell.bgcolor(),
                cell.bold(),
                cell.italic(),
                cell.inverse(),
                cell.contents().is_ascii(),
            )
        };
        for run in cells.chunk_by(|(_, a), (_, b)| looks(a) == looks(b)) {
            let (column, cell) = run[0];
            let mut fill = colour(cell.fgcolor()).unwrap_or(ink.into());
            let mut ground = colour(cell.bgcolor());
            if cell.inverse() {
                fill = ground.replace(fill).unwrap_or(paper.into());
            }
            let x = f32::from(column + 1) * CELL.0;
            let y = (f32::from(row) + 0.5) * CELL.1;
            let length = run.len() as f32 * CELL.0;
            if let Some(ground) = ground {
                write!(
                    svg,
                    r#"<rect x="{x:.1}" y="{y}" width="{:.1}" height="{}" fill="{ground}"/>"#,
                    length + 0.5,
                    CELL.1
                )
                .unwrap();
            }
            let text: String = run
                .iter()
                .map(|(_, cell)| {
                    if cell.has_contents() {
                        cell.contents()
                    } else {
                        " "
                    }
                })
                .collect();
            let style = [
                (cell.bold(), r#" font-weight="bold""#),
                (cell.italic(), r#" font-style="italic""#),
            ]
            .map(|(is_on, style)| if is_on { style } else { "" })
            .concat();
            if !text.trim().is_empty() {
                let escaped = text.trim_end().replace('&', "&amp;").replace('<', "&lt;");
                let length = text.trim_end().chars().count() as f32 * CELL.0;
                writeln!(svg, r#"<text x="{x:.1}" y="{}" textLength="{length:.1}" fill="{fill}"{style}>{escaped}</text>"#, y + 14.0).unwrap();
            }
        }
    }
    svg + "</svg>\n"
}

fn colour(colour: Color) -> Option<String> {
    const BASIC: [u32; 8] = [
        0x14171c, 0xe06c75, 0x7fb069, 0xd19a66, 0x61afef, 0xc678dd, 0x56b6c2, 0xd8dee4,
    ];
    let level = |step: u8| {
        if step == 0 {
            0
        } else {
            55 + 40 * u32::from(step)
        }
    };
    let rgb = match colour {
        Color::Default => return None,
        Color::Idx(index @ ..16) => BASIC[usize::from(index % 8)],
        Color::Idx(index @ 232..) => (8 + 10 * u32::from(index - 232)) * 0x010101,
        Color::Idx(index) => {
            level((index - 16) / 36) << 16
                | level((index - 16) / 6 % 6) << 8
                | level((index - 16) % 6)
        }
        Color::Rgb(red, green, blue) => u32::from_be_bytes([0, red, green, blue]),
    };
    Some(format!("#{rgb:06x}"))
}
