//! What a person brings from another agent: files, settings and habits.

mod agents;
mod commands;
mod habits;
mod import;
mod instructions;
