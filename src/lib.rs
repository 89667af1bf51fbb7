mod config;
mod keeper;
mod os;
mod policy;
mod protocol;
mod sandbox;
mod screen;
mod session;
mod store;
pub fn main() -> std::process::ExitCode { std::process::ExitCode::SUCCESS }
