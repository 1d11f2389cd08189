//! The `chatdock` command: a thin layer over the library.

mod cli;
#[cfg(target_env = "gnu")]
mod glibc;
mod server;

fn main() -> std::process::ExitCode {
    #[cfg(target_env = "gnu")]
    glibc::set_up();
    cli::main()
}
