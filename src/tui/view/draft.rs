//! The message that is being written, and the way back through earlier ones.

use crate::tui::editor::{Editor, Version};

#[derive(Default)]
pub struct Draft {
    editor: Editor,
    recalled: Option<Recalled>,
    /// As it was when it was last set from elsewhere.
    set_as: Version,
}

struct Recalled {
    /// 0 is the latest message.
    index: usize,
    /// The draft that it took the place of.
    displaced: String,
}

impl Draft {
    pub fn editor(&self) -> &Editor {
        &self.editor
    }

    pub fn editor_mut(&mut self) -> &mut Editor {
        &mut self.editor
    }

    /// Whether it is as the person's own keys left it.
    pub fn is_typed(&self) -> bool {
        self.recalled.is_none() && self.editor.version() != self.set_as
    }

    pub fn insert(&mut self, text: &str) {
        self.recalled = None;
        self.editor.insert(text);
    }

    pub fn set(&mut self, text: &str) {
        self.recalled = None;
        self.editor.set(text);
        self.set_as = self.editor.version();
    }

    pub fn take(&mut self) -> String {
        let text = self.editor.text();
        self.set("");
        text
    }

    pub fn put_in_front(&mut self, mut lines: Vec<String>) {
        lines.push(self.editor.text());
        self.set(lines.join("\n").trim_end());
    }

    /// `history` has the latest message first.
    pub fn recall_earlier<'a>(&mut self, history: impl Iterator<Item = &'a str>) {
        let index = self
            .recalled
            .as_ref()
            .map_or(0, |recalled| recalled.index + 1);
        self.recall(index, history);
    }

    pub fn recall_later<'a>(&mut self, history: impl Iterator<Item = &'a str>) {
        if let Some(latest) = self.recalled.take_if(|recalled| recalled.index == 0) {
            self.set(&latest.displaced);
        } else if let Some(recalled) = &self.recalled {
            self.recall(recalled.index - 1, history);
        } else {
            self.editor.go_to_end();
        }
    }

    fn recall<'a>(&mut self, index: usize, mut history: impl Iterator<Item = &'a str>) {
        let Some(text) = history.nth(index) else {
            return;
        };
        let displaced = match self.recalled.take() {
            Some(recalled) => recalled.displaced,
            None => self.editor.text(),
        };
        self.set(text);
        self.recalled = Some(Recalled { index, displaced });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn going_back_and_forth_through_the_history_ends_at_the_draft() {
        let history = || ["newer", "older"].into_iter();
        let mut draft = Draft::default();
        draft.insert("mine");
        for expected in ["newer", "older", "older"] {
            draft.recall_earlier(history());
            assert_eq!(draft.editor().text(), expected);
        }
        for expected in ["newer", "mine", "mine"] {
            draft.recall_later(history());
            assert_eq!(draft.editor().text(), expected);
        }
    }
}
