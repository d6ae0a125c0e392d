//! The command line.

mod check;
mod eval;
mod health;
mod serve;
mod settings;
mod telemetry;
mod terminal;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Overrides;

/// Sends each request to the agents best suited to it, as judged by a decision model.
#[derive(Parser)]
#[command(name = "decision-router", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve(Overrides),
    /// Validate the configuration, then ask each model one question
    Check(Overrides),
    /// Measure routing on labelled cases, and tune it; calls no agent
    #[command(after_help = eval::EXAMPLES)]
    Eval(eval::EvalArgs),
    /// Exit with 0 if the server is ready, as a container's health check
    Health(health::HealthArgs),
    /// Print the OpenAPI description
    Openapi,
}

/// Why a command failed, as the user is told, and the code that the process exits with.
struct Failure {
    message: String,
    code: u8,
}

impl Failure {
    /// Something went wrong while doing what was asked.
    const FAILED: u8 = 1;
    /// The arguments or the configuration are not valid; clap uses the same code.
    const USAGE: u8 = 2;

    fn failed(why: impl ToString) -> Self {
        Self {
            message: why.to_string(),
            code: Self::FAILED,
        }
    }

    fn usage(why: impl ToString) -> Self {
        Self {
            message: why.to_string(),
            code: Self::USAGE,
        }
    }
}

/// Runs the `decision-router` command.
pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { message, code }) => {
            eprintln!("error: {}", terminal::harmless(&message));
            code.into()
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Serve(overrides) => serve::run(&overrides),
        Command::Check(overrides) => block_on(check::run(&overrides)),
        Command::Eval(args) => block_on(eval::run(args)),
        Command::Health(args) => block_on(health::run(args)),
        Command::Openapi => print(crate::api::openapi::yaml()),
    }
}

fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    // With one core there is no work to steal, and the simpler scheduler is faster.
    let mut runtime = match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build().map_err(Failure::failed)?;
    let outcome = runtime.block_on(command);
    // A name lookup or an encoding that nobody waits for must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Writes to standard output. A reader that has left, as `head` does, is no failure.
fn print(text: &str) -> Result<(), Failure> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Failure::failed(error)),
        _ => Ok(()),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(value).map_err(Failure::failed)?;
    print(&terminal::harmless(&(json + "\n")))
}
