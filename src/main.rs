fn main() -> std::process::ExitCode {
    execgate::cli::main()
}
