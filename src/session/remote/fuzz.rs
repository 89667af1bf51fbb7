//! What the fuzzer gives to the readers of a program's head and of the tunnels' flow.

use std::cell::Cell;
use std::rc::Rc;

use super::elf::{self, Processor};
use super::tunnels::Tunnels;
use crate::protocol::TunnelId;
use crate::protocol::machine::Flow;

pub fn elf(bytes: &[u8]) {
    let fits = |processor| elf::check(bytes, processor).is_ok();
    assert!(!(fits(Processor::X86_64) && fits(Processor::Aarch64)));
}

/// Each byte is a message for one of four connections, none of which is ever made.
pub fn tunnel(bytes: &[u8]) {
    let tasks = tokio::task::LocalSet::new();
    let _inside = tasks.enter();
    let arrived = Rc::new(Cell::new(0));
    let counted = Rc::clone(&arrived);
    let tunnels = Tunnels::new(move |_, flow| {
        counted.set(counted.get() + usize::from(matches!(flow, Flow::Arrived)));
    });

    let mut opened = 0;
    for byte in bytes {
        let id = TunnelId((byte % 4).into());
        let data = |length| Flow::Data {
            bytes: vec![0; length],
        };
        match byte / 4 % 8 {
            0 => {
                opened += 1;
                tunnels.carry(id, std::future::pending());
            }
            1 => tunnels.on_flow(id, Flow::Arrived),
            2 => tunnels.on_flow(id, Flow::Taken),
            3 => tunnels.on_flow(id, Flow::End),
            4 => tunnels.on_flow(id, Flow::Reset),
            5 => tunnels.on_flow(id, data(usize::from(*byte) << 8)),
            _ => tunnels.on_flow(id, data(1)),
        }
    }
    // With no reader, a connection takes its window, the place of its end, and the piece that cuts it.
    assert!(arrived.get() <= opened * 10);
}
