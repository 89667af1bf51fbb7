//! Signals: their names, and waiting for them.

use std::io;

pub use super::native::signal::*;

impl Signal {
    /// Reads `2`, `INT` or `SIGINT`, in any case.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_uppercase();
        if let Ok(number) = text.parse() {
            return Self::from_number(number);
        }
        let wanted = format!("SIG{}", text.trim_start_matches("SIG"));
        let number = (1..32).find(|number| name(*number) == Some(&wanted))?;
        Self::from_number(number)
    }
}

impl Signals {
    /// A request to end: `kill`, Ctrl+C, or a terminal that has closed.
    pub fn termination() -> io::Result<Self> {
        Self::catch(&[Signal::TERM, Signal::HUP, Signal::INT])
    }

    /// The terminal may have a new size: it was resized, or this process was resumed.
    pub fn resize() -> io::Result<Self> {
        Self::catch(&[Signal::WINCH, Signal::CONT])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_read_by_name_or_number() {
        let cases = [
            ("INT", Some(Signal::INT)),
            (" sigterm ", Some(Signal::TERM)),
            ("9", Some(Signal::KILL)),
            ("0", None),
            ("-9", None),
            ("SIG", None),
            ("", None),
            ("é", None),
        ];
        for (text, signal) in cases {
            assert_eq!(Signal::parse(text), signal, "{text:?}");
        }
        assert_eq!(name(Signal::INT.number()), Some("SIGINT"));
    }
}
