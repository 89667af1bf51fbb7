//! The words for a screen.

use crate::protocol::session::FullScreen;

/// Fewer blank rows are shorter than a remark in their place.
const MIN_PADDING_ROWS: usize = 4;

pub fn summary(screen: &FullScreen) -> String {
    let cursor = screen
        .cursor
        .map_or("cursor hidden".to_owned(), |(row, column)| {
            format!("cursor at row {row}, column {column}")
        });
    format!(
        "Full-screen program, {}x{}, {cursor}.",
        screen.size.cols, screen.size.rows
    )
}

pub fn highlights(screen: &FullScreen) -> impl Iterator<Item = String> {
    screen
        .highlighted
        .iter()
        .map(|(row, text)| format!("Highlighted in row {row}: {text}"))
}

/// With a remark in place of padding, so that rows can still be counted.
pub fn trimmed(screen: &FullScreen) -> String {
    let rows: Vec<&str> = screen.text.lines().collect();
    let mut shown = Vec::new();
    let mut first = 1;
    for alike in rows.chunk_by(|above, below| above.is_empty() == below.is_empty()) {
        if alike[0].is_empty() && alike.len() >= MIN_PADDING_ROWS {
            shown.push(format!(
                "[rows {first} to {} are blank]",
                first + alike.len() - 1
            ));
        } else {
            shown.push(alike.join("\n"));
        }
        first += alike.len();
    }
    shown.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::session::Size;

    #[test]
    fn long_padding_gives_way_to_a_remark_that_counts_its_rows() {
        let screen = FullScreen {
            text: "title\n\nbody\n\n\n\n\nstatus".to_owned(),
            size: Size { rows: 8, cols: 20 },
            cursor: None,
            highlighted: Vec::new(),
        };
        assert_eq!(
            trimmed(&screen),
            "title\n\nbody\n[rows 4 to 7 are blank]\nstatus"
        );
    }
}
