//! Tab stops, which vt100 has only at every eighth column.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::Terminal;

static USUAL_STOPS: LazyLock<BTreeSet<u16>> = LazyLock::new(|| (8..1000).step_by(8).collect());

impl Terminal {
    pub(super) fn tab_forward(&mut self, count: u16) {
        let column = self.cursor().1;
        let mut stops = self.tab_stops().range(column + 1..);
        let stop = stops.nth(count.saturating_sub(1).into()).copied();
        self.go_to_column(stop.unwrap_or(self.size().cols - 1));
    }

    pub(super) fn tab_back(&mut self, count: u16) {
        let column = self.cursor().1;
        let mut stops = self.tab_stops().range(..column);
        let stop = stops.nth_back(count.saturating_sub(1).into()).copied();
        self.go_to_column(stop.unwrap_or(0));
    }

    pub(super) fn set_tab_stop(&mut self) {
        let column = self.cursor().1;
        self.tab_stops_mut().insert(column);
    }

    pub(super) fn clear_tab_stop(&mut self) {
        let column = self.cursor().1;
        self.tab_stops_mut().remove(&column);
    }

    pub(super) fn clear_tab_stops(&mut self) {
        self.modes.tab_stops = Some(BTreeSet::new());
    }

    fn tab_stops(&self) -> &BTreeSet<u16> {
        self.modes.tab_stops.as_ref().unwrap_or(&USUAL_STOPS)
    }

    fn tab_stops_mut(&mut self) -> &mut BTreeSet<u16> {
        self.modes
            .tab_stops
            .get_or_insert_with(|| USUAL_STOPS.clone())
    }

    fn go_to_column(&mut self, column: u16) {
        self.emit(format_args!("\x1b[{}G", column + 1));
    }
}
