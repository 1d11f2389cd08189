//! Results to standard output, everything else to standard error, and the exit status.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use chatdock::{ErrorKind, text, wechat_robot};

pub type Outcome<T = ()> = Result<T, Failure>;

/// Why a command ends with a status other than 0.
pub struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    /// The host was used or configured wrongly.
    pub fn usage(message: impl Display) -> Self {
        Self { message: format!("error: {message}"), status: 2 }
    }

    /// The work failed. The message stands bare, as a skill's own words are a contract with its agent.
    pub fn failed(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 1 }
    }

    pub fn report(self) -> ExitCode {
        note(self.message);
        self.status.into()
    }
}

impl From<chatdock::Error> for Failure {
    fn from(error: chatdock::Error) -> Self {
        match (error.kind(), wechat_robot::missing_variables().as_slice()) {
            (ErrorKind::NotConfigured, missing @ [_, ..]) => {
                Self::usage(format!("{error} (not set: {})", missing.join(", ")))
            }
            (
                ErrorKind::NotConfigured
                | ErrorKind::InvalidConfig
                | ErrorKind::InvalidPlugin
                | ErrorKind::UnknownPlugin,
                _,
            ) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}

/// Prints a report for a person, adding no newline. It is escaped even in a pipe, which may end in a pager.
pub fn print(report: impl AsRef<str>) -> Outcome {
    write_stdout(&text::printable(report.as_ref()))
}

/// Prints a result that a program may read, adding no newline. It is escaped only for a terminal.
pub fn print_data(data: impl AsRef<str>) -> Outcome {
    if io::stdout().is_terminal() { print(data) } else { write_stdout(data.as_ref()) }
}

/// A closed pipe is not a failure.
fn write_stdout(output: &str) -> Outcome {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::usage(format!("cannot write the result: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(result: &impl serde::Serialize) -> Outcome {
    print_data(serde_json::to_string(result).map_err(Failure::failed)? + "\n")
}

/// Prints a line that is not a result.
pub fn note(line: impl Display) {
    let _nowhere_to_say_so = io::stderr().write_all(text::printable(&format!("{line}\n")).as_bytes());
}
