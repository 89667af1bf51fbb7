fn main() -> std::process::ExitCode {
    perch::main()
}
