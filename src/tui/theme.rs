//! Styles, by what they mean.

use ratatui::style::{Color, Modifier, Style};

use crate::config::ThemeChoice;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Theme {
    pub faint: Style,
    pub accent: Style,
    pub good: Style,
    pub warning: Style,
    pub bad: Style,
    pub keyword: Style,
    /// The ground of the person's messages.
    pub own: Style,
    pub added: Style,
    pub removed: Style,
    pub has_colour: bool,
}

pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub const REVERSED: Style = Style::new().add_modifier(Modifier::REVERSED);

impl Theme {
    /// `is_light` is the terminal's answer about its background, once it has given one.
    pub fn choose(choice: ThemeChoice, is_light: Option<bool>) -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let has_256 = !variable("COLORTERM").is_empty()
            || ["256", "kitty", "alacritty", "ghostty", "foot", "direct"]
                .iter()
                .any(|sign| variable("TERM").contains(sign));
        let choice = match (choice, is_light) {
            (ThemeChoice::Auto, _) if !variable("NO_COLOR").is_empty() => ThemeChoice::None,
            (ThemeChoice::Auto, Some(true)) if has_256 => ThemeChoice::Light,
            (ThemeChoice::Auto, Some(false)) if has_256 => ThemeChoice::Dark,
            _ => choice,
        };
        let mut theme = Self::of(choice);
        // The 256 colours have no quiet dark green or red.
        if choice == ThemeChoice::Dark
            && ["truecolor", "24bit"].contains(&variable("COLORTERM").as_str())
        {
            [theme.added, theme.removed] =
                [0x1c3a28, 0x46222a].map(|rgb| Style::new().bg(Color::from_u32(rgb)));
        }
        theme
    }

    pub fn of(choice: ThemeChoice) -> Self {
        let indexed = |inks: [u8; 6], grounds: [u8; 3]| {
            (
                inks.map(|index| Style::new().fg(Color::Indexed(index))),
                grounds.map(|index| Style::new().bg(Color::Indexed(index))),
            )
        };
        let dim = Style::new().add_modifier(Modifier::DIM);
        let ([faint, accent, good, warning, bad, keyword], [own, added, removed]) = match choice {
            ThemeChoice::Dark => indexed([245, 75, 114, 215, 203, 176], [236, 22, 52]),
            ThemeChoice::Light => indexed([242, 25, 28, 130, 160, 90], [254, 194, 224]),
            // These read well on any ground, so they serve until the terminal says what it has.
            ThemeChoice::Auto | ThemeChoice::Ansi => {
                let [cyan, green, yellow, red, magenta] = [
                    Color::Cyan,
                    Color::Green,
                    Color::Yellow,
                    Color::Red,
                    Color::Magenta,
                ]
                .map(|ink| Style::new().fg(ink));
                ([dim, cyan, green, yellow, red, magenta], [BOLD, green, red])
            }
            ThemeChoice::None => (
                [dim, Style::new(), Style::new(), BOLD, BOLD, Style::new()],
                [BOLD, Style::new(), dim],
            ),
        };
        Self {
            faint,
            accent,
            good,
            warning,
            bad,
            keyword,
            own,
            added,
            removed,
            has_colour: choice != ThemeChoice::None,
        }
    }
}
