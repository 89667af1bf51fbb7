//! perch under a cap on memory, which its hosts, keepers and helpers inherit.

use crate::support::*;

/// For each process. It counts the stacks of threads too.
const CAP_MIB: usize = 512;

pub struct Capped(World);

impl std::ops::Deref for Capped {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Capped {
    /// Its model's window has room for whatever a test sends.
    pub fn new(mut world: World) -> Self {
        world.memory_cap = Some(CAP_MIB << 20);
        world.set("context_window = 100000000");
        Self(world)
    }

    /// The request of a turn with that prompt, if it came to one, and then all that was printed.
    #[track_caller]
    pub fn ask(&self, arguments: &[&str], prompt: &str) -> String {
        let mut command = self.perch(&[&["exec"], arguments].concat());
        let mut turn = Running::with_input(&mut command, prompt.as_bytes());
        until("a request or the exit", || {
            self.model.has_request() || turn.child.try_wait().unwrap().is_some()
        });
        let mut sent = String::new();
        if self.model.has_request() {
            sent = self.model.peek(model::Request::text);
            self.model.say(r#""answered""#);
        }
        let ran = turn.finish();
        sent + &ran.stdout + &ran.stderr
    }

    /// A whole turn, in which `play` plays the model until its last word.
    #[track_caller]
    pub fn during_turn<T>(&self, play: impl FnOnce(&Model) -> T) -> T {
        let turn = self.start(&["exec", "do the task"]);
        let played = play(&self.model);
        self.model.say("done");
        assert_eq!(turn.finish().code, 0);
        played
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> String {
        self.during_turn(|model| model.call(tool, arguments))
    }

    #[track_caller]
    pub fn exec(&self, command: &str) -> String {
        self.during_turn(|model| model.exec(command))
    }

    #[track_caller]
    pub fn fetch(&self, kind: &str, body: String) -> String {
        let port = crate::web::site(vec![("/", crate::web::ok(kind), body.into())]);
        self.set(&format!("sandbox.allow_hosts = ['localhost:{port}']"));
        self.call(
            "fetch_url",
            json!({"url": format!("http://127.0.0.1:{port}/")}),
        )
    }

    /// All that the script and the sandbox printed.
    #[track_caller]
    pub fn sandboxed(&self, script: &str) -> String {
        self.set("sandbox_mode = 'workspace-write'");
        let ran = self.run(&["sandbox", "--", "bash", "-c", script]);
        ran.stdout + &ran.stderr
    }

    /// In a repository inside the workspace, whose settings are vetted and need no grant.
    pub fn replace_git_config(&self, config: String) -> String {
        self.shell("git init -q inner");
        self.write("new", config);
        self.sandboxed(
            "cd inner/.git; cp ../../new config.lock && mv config.lock config && echo replaced",
        )
    }

    /// `name` has `{}` for each file's number.
    pub fn write_many(&self, name: &str, count: usize, contents: &str) {
        for number in 0..count {
            self.write(&name.replace("{}", &format!("{number:06}")), contents);
        }
    }

    pub fn write_picture(&self, name: &str, width: usize, height: usize) {
        let shade = |x: u32, y: u32| image::Luma([(x ^ y) as u8]);
        let picture = image::GrayImage::from_fn(width as u32, height as u32, shade);
        picture.save(self.path(name)).unwrap();
    }

    pub fn call_server(&self) -> String {
        self.during_turn(|model| {
            until("the server's tools", || {
                model.call("find_tools", json!({"query": "look"}));
                model.peek(|request| request.tools().contains("mcp__s__look"))
            });
            model.call("mcp__s__look", json!({}))
        })
    }

    /// An MCP server named `s`. Its tool `look` answers with `answer_bytes`.
    pub fn add_server(&self, more_tools: usize, answer_bytes: usize) {
        self.add_server_with(more_tools, answer_bytes, "Look.");
    }

    pub fn add_server_with(&self, more_tools: usize, answer_bytes: usize, instructions: &str) {
        self.write("../server.py", include_str!("../mcp/server.py"));
        self.set(&format!(
            "[mcp_servers.s]\ncommand = 'python3'\nargs = ['{}', 'current']\nallow = ['*']\n\
             env = {{ FILLERS = '{more_tools}', PADDING = '{answer_bytes}', INSTRUCTIONS = '{instructions}' }}",
            self.name("../server.py")
        ));
    }
}

/// Lines that all differ, of `bytes` in all.
pub fn lines(bytes: usize) -> String {
    let mut text = String::from_iter(
        (0..=bytes / 40).map(|number| format!("let value_{number:08} = compute(the, rest);\n")),
    );
    text.truncate(bytes);
    text
}

/// Filled up to `bytes`.
pub fn padded(start: &str, filling: &str, bytes: usize) -> String {
    start.to_owned() + &filling.repeat(bytes - start.len())
}
