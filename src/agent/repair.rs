//! Finding the piece of a request that a server won't take, and going on without it.

use regex::Regex;

use super::history::{self, Items};
use super::step::Request;
use crate::protocol::event::{Event, Level};
use crate::protocol::model::Piece;
use crate::protocol::{AgentId, text};
use crate::provider::{Item, Model, Rejection, ToolSpec};
use crate::store::Journal;
use crate::tools::MCP_PREFIX;

const ABOUT_REASONING: &str = r"thinking|reasoning|signature|encrypted|\brs_";
const ABOUT_IMAGES: &str = r"image|\bvision|multi.?modal";
const NO_VISION: &str = r"not support\w* (image|vision|multi.?modal)|(image|vision)[\w ]{0,20} (not|only) supported|support image input|unknown variant\W+image_url|not a multi.?modal";
const TOO_MANY_IMAGES: &str = r"many.image|at most \d+ image";
const ABOUT_TOOLS: &str = "schema|function.?(declaration|name)|grammar|pattern must|tools\\W.{0,40}(array too long|maximum)";
/// What a server says when it will not say what is wrong.
const VAGUE: &str = r"contains an invalid argument|^the server [\w ]+: (bad request|invalid request|provider returned error)?\W*$";
/// Tools that a refusal does not name are tried in at most this many groups.
const MAX_GROUPS: usize = 16;
const MAX_GUESSES: usize = 40;

/// What is left out of a request, each with the number of the event that it applies before.
#[derive(Default)]
pub struct Omissions(Vec<(u64, Piece)>);

impl Omissions {
    pub fn has_reasoning_at(&self, seq: u64) -> bool {
        self.0
            .iter()
            .any(|(before, piece)| *piece == Piece::Reasoning && seq < *before)
    }

    pub fn has_images_at(&self, seq: u64) -> bool {
        self.0.iter().any(|(before, piece)| match piece {
            Piece::Images { from } => (*from..*before).contains(&seq),
            piece => *piece == Piece::AllImages,
        })
    }

    pub fn has_tool(&self, name: &str) -> bool {
        self.0.iter().any(|(_, piece)| match piece {
            Piece::Tools { names } => names.iter().any(|left_out| left_out == name),
            _ => false,
        })
    }
}

/// The guesses of one step. None is stored until a request is taken.
#[derive(Default)]
pub struct Repairs(Vec<Guess>);

struct Guess {
    piece: Piece,
    refusal: String,
    /// The refusal pointed to it.
    is_sure: bool,
}

impl Repairs {
    /// These, and those that were `stored` for this model.
    pub fn omissions(&self, mut stored: Vec<(u64, Piece)>, model: &Model) -> Omissions {
        for guess in &self.0 {
            stored.push((u64::MAX, guess.piece.clone()));
        }
        if model.facts.vision == Some(false) {
            stored.push((u64::MAX, Piece::AllImages));
        }
        Omissions(stored)
    }

    /// Tells whether there is something more to leave out of the request that was refused.
    pub fn guess(&mut self, rejection: &Rejection, request: &Request) -> bool {
        let vague = Regex::new(&format!("(?i){VAGUE}"));
        let is_vague = vague.is_ok_and(|vague| vague.is_match(&rejection.message));
        let may_be = |sign| is_vague || rejection.says(sign);
        let tools = &request.preamble.tools;

        let named = named_tool(rejection, tools);
        let is_sure = named.is_some();
        let piece = named
            .or_else(|| images(rejection, &request.items).filter(|_| may_be(ABOUT_IMAGES)))
            .or_else(|| reasoning(request).filter(|_| may_be(ABOUT_REASONING)))
            .or_else(|| self.some_tools(tools).filter(|_| may_be(ABOUT_TOOLS)));
        let Some(piece) = piece.filter(|_| self.0.len() < MAX_GUESSES) else {
            return false;
        };
        self.0.push(Guess {
            piece,
            refusal: rejection.message.clone(),
            is_sure,
        });
        true
    }

    /// The same, for a request that was too large. Images take few tokens, but many bytes.
    pub fn guess_at_size(&mut self, refusal: &str, items: &Items) -> bool {
        let rejection = Rejection {
            message: refusal.to_owned(),
            body: refusal.to_owned(),
        };
        let is_about_tokens = rejection.says("token|context|too long");
        let Some(piece) = images(&rejection, items).filter(|_| !is_about_tokens) else {
            return false;
        };
        self.0.push(Guess {
            piece,
            refusal: rejection.message,
            is_sure: false,
        });
        true
    }

    /// The last of the MCP tools that are still offered.
    fn some_tools(&self, tools: &[ToolSpec]) -> Option<Piece> {
        let mut tried = 0;
        for guess in &self.0 {
            if let Piece::Tools { names } = &guess.piece {
                tried += names.len();
            }
        }
        let names = tools.iter().map(|tool| tool.name.clone());
        let mut names: Vec<String> = names.filter(|name| name.starts_with(MCP_PREFIX)).collect();

        let group = (names.len() + tried).div_ceil(MAX_GROUPS);
        let names = names.split_off(names.len().saturating_sub(group));
        (!names.is_empty()).then_some(Piece::Tools { names })
    }

    /// Stores the guesses that are known to be right: the sure ones, and the last. If another was
    /// right too, the next step finds it again.
    pub fn keep(mut self, journal: &Journal, agent: Option<AgentId>, model: &Model) {
        if let Some(last) = self.0.last_mut() {
            last.is_sure = true;
        }
        for Guess { piece, refusal, .. } in self.0.into_iter().filter(|guess| guess.is_sure) {
            let what = describe(&piece);
            let warning = format!("{} goes on without {what}, since {refusal}", model.name);
            let origin = model.origin.clone();
            journal.together(|| {
                journal.record(agent, Event::LeftOut { origin, piece });
                journal.notice(Level::Warning, warning);
            });
        }
    }
}

fn describe(piece: &Piece) -> String {
    match piece {
        Piece::Reasoning => "its earlier reasoning".to_owned(),
        Piece::Images { from: 0 } => "the images so far".to_owned(),
        Piece::Images { .. } => "the latest image".to_owned(),
        Piece::AllImages => "images".to_owned(),
        Piece::Tools { names } => format!("the tool {}", text::one_line(&names.join(", "), 300)),
    }
}

fn reasoning(request: &Request) -> Option<Piece> {
    let mut replays = request.items.iter().filter_map(|item| match item {
        Item::Assistant(reply) => reply.replay.as_ref(),
        Item::User(_) | Item::Result(_) => None,
    });
    let is_sent = replays.any(|replay| replay.origin == request.model.origin);
    is_sent.then_some(Piece::Reasoning)
}

/// Earlier images have been taken before, so those since the last reply are suspected first.
fn images(rejection: &Rejection, items: &Items) -> Option<Piece> {
    let last_reply = items.last_reply();
    let is_new = items[last_reply..].iter().any(history::has_image);
    if !items.has_images() {
        None
    } else if rejection.says(NO_VISION) {
        Some(Piece::AllImages)
    } else if is_new && !rejection.says(TOO_MANY_IMAGES) {
        let from = items.seq(last_reply)?;
        Some(Piece::Images { from })
    } else {
        Some(Piece::Images { from: 0 })
    }
}

/// The MCP tool that the refusal points to, by its place in the list or by its name.
fn named_tool(rejection: &Rejection, tools: &[ToolSpec]) -> Option<Piece> {
    // Gemini and a namespace put the list inside another, so of two places in a row the second counts.
    let place =
        Regex::new(r#"(?:tools\[0\]\.)?(?:tools|function_declarations)\\?"?[.\[,] ?([0-9]+)"#)
            .ok()?;
    let by_place = || tools.get(place.captures(&rejection.body)?[1].parse::<usize>().ok()?);
    let by_name = || {
        let is_named = |tool: &&ToolSpec| {
            tool.name.starts_with(MCP_PREFIX) && rejection.body.contains(&tool.name)
        };
        tools
            .iter()
            .filter(is_named)
            .max_by_key(|tool| tool.name.len())
    };
    let tool = by_place()
        .or_else(by_name)
        .filter(|tool| tool.name.starts_with(MCP_PREFIX))?;
    Some(Piece::Tools {
        names: vec![tool.name.clone()],
    })
}
