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
    /// Within such a line, the words that differ.
    pub added_word: Style,
    pub removed_word: Style,
    pub has_colour: bool,
}

pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
const DIM: Style = Style::new().add_modifier(Modifier::DIM);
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
            theme.added = Style::new().bg(Color::from_u32(0x1c3a28));
            theme.removed = Style::new().bg(Color::from_u32(0x46222a));
            theme.added_word = Style::new().bg(Color::from_u32(0x2b6a40));
            theme.removed_word = Style::new().bg(Color::from_u32(0x86343f));
        }
        theme
    }

    pub fn of(choice: ThemeChoice) -> Self {
        let ink = |index| Style::new().fg(Color::Indexed(index));
        let ground = |index| Style::new().bg(Color::Indexed(index));
        match choice {
            ThemeChoice::Dark => Self {
                faint: ink(245),
                accent: ink(75),
                good: ink(114),
                warning: ink(215),
                bad: ink(203),
                keyword: ink(176),
                own: ground(236),
                added: ground(22),
                removed: ground(52),
                added_word: ground(28),
                removed_word: ground(88),
                has_colour: true,
            },
            ThemeChoice::Light => Self {
                faint: ink(242),
                accent: ink(25),
                good: ink(28),
                warning: ink(130),
                bad: ink(160),
                keyword: ink(90),
                own: ground(254),
                added: ground(194),
                removed: ground(224),
                added_word: ground(157),
                removed_word: ground(217),
                has_colour: true,
            },
            // These read well on any ground, so they serve until the terminal says what it has.
            ThemeChoice::Auto | ThemeChoice::Ansi => Self {
                faint: DIM,
                accent: Color::Cyan.into(),
                good: Color::Green.into(),
                warning: Color::Yellow.into(),
                bad: Color::Red.into(),
                keyword: Color::Magenta.into(),
                own: BOLD,
                added: Color::Green.into(),
                removed: Color::Red.into(),
                added_word: REVERSED,
                removed_word: REVERSED,
                has_colour: true,
            },
            ThemeChoice::None => Self {
                faint: DIM,
                accent: Style::new(),
                good: Style::new(),
                warning: BOLD,
                bad: BOLD,
                keyword: Style::new(),
                own: BOLD,
                added: Style::new(),
                removed: DIM,
                added_word: REVERSED,
                removed_word: REVERSED,
                has_colour: false,
            },
        }
    }
}
