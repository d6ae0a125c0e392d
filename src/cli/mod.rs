//! The command-line interface: parses the arguments and runs the chosen command.

mod agents;
mod check;
mod client;
mod demo;
mod eval;
mod failure;
mod feedback;
mod fit;
mod health;
mod log_queue;
mod otlp;
mod reload;
mod route;
mod serve;
mod settings;
mod signals;
mod telemetry;
mod terminal;

use std::io::Write;
use std::process::ExitCode;

use clap::{Arg, CommandFactory, Parser, Subcommand};

use self::failure::Failure;
use crate::config::Overrides;

const NAME: &str = "decision-router";

const AFTER_HELP: &str = "\
Examples:
  decision-router demo
  decision-router serve --llm openai/gpt-6-luna
  decision-router route \"I was charged twice\"

Exit codes:
  0 success, 1 failure, 2 invalid arguments, file or request, 3 no agent matches,
  4 partial success, 5 the router is unreachable, 6 the key is missing or refused";

const SERVE_EXAMPLES: &str = "\
Examples:
  decision-router serve
  OPENAI_API_KEY=... decision-router serve --llm openai/gpt-6-luna
  decision-router serve --config router.toml
  ROUTER_ADMIN_KEY=... decision-router serve --listen 0.0.0.0:8080";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(decision-router completions bash)
  decision-router completions zsh > ~/.zfunc/_decision-router
  decision-router completions fish | source";

/// Sends each request to the agents best suited to it, as chosen by a decision model.
#[derive(Parser)]
#[command(name = NAME, version, after_help = AFTER_HELP, mut_subcommands = hide_secrets)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the router with sample agents, and show what it does
    #[command(after_help = demo::EXAMPLES)]
    Demo(demo::DemoArgs),
    /// Run the service
    #[command(after_help = SERVE_EXAMPLES)]
    Serve(Overrides),
    /// Send a request to a running router, and show its decision and the outputs
    #[command(after_help = route::EXAMPLES)]
    Route(route::RouteArgs),
    /// List, add, remove, import and export a running router's agents
    #[command(after_help = agents::EXAMPLES)]
    Agents(agents::AgentsArgs),
    /// Export a running router's labels as cases for eval
    #[command(after_help = feedback::EXAMPLES)]
    Feedback(feedback::FeedbackArgs),
    /// Evaluate and tune routing on labelled cases, without calling any agent
    #[command(after_help = eval::EXAMPLES)]
    Eval(eval::EvalArgs),
    /// Fit the local model's weights to an encoder, and print the encoder's profile
    #[command(
        hide = true,
        after_help = "Example:\n  decision-router fit --model ./encoder tasks > profile.toml"
    )]
    Fit(fit::FitArgs),
    /// Validate the configuration, then ask each model one question
    #[command(
        after_help = "Examples:\n  decision-router check --config router.toml\n  decision-router check --llm openai/gpt-6-luna"
    )]
    Check(Overrides),
    /// Exit with 0 if the server is ready and 1 otherwise, for a container's health check
    #[command(after_help = "Example:\n  decision-router health --server http://127.0.0.1:8080")]
    Health(health::HealthArgs),
    /// Print the OpenAPI description
    #[command(after_help = "Example:\n  decision-router openapi > openapi.yaml")]
    Openapi,
    /// Print a shell completion script
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell to generate completions for
        shell: clap_complete::Shell,
    },
}

/// Keeps `--help` from printing a variable that holds a key, or a URL, which may contain one.
fn hide_secrets(command: clap::Command) -> clap::Command {
    let hide = |arg: Arg| {
        let names = arg.get_value_names().unwrap_or_default();
        let is_secret = names.iter().any(|name| name == "KEY" || name == "URL");
        arg.hide_env_values(is_secret)
    };
    command.mut_args(hide).mut_subcommands(hide_secrets)
}

/// Runs the `decision-router` command.
pub fn main() -> ExitCode {
    terminal::choose_colours();
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure { message, code }) => {
            note(&format!("error: {message}"));
            code.into()
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Serve(overrides) => serve::run(&overrides),
        Command::Demo(args) => demo::run(args),
        Command::Route(args) => block_on(route::run(args)),
        Command::Agents(args) => block_on(agents::run(args)),
        Command::Feedback(args) => block_on(feedback::run(args)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), NAME, &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::Check(overrides) => block_on(check::run(&overrides)),
        Command::Eval(args) => block_on(eval::run(args)),
        Command::Fit(args) => block_on(fit::run(args)),
        Command::Health(args) => block_on(health::run(args)),
        Command::Openapi => print(crate::frontends::openapi::yaml()),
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
    // An abandoned DNS lookup or embedding task must not delay the exit.
    runtime.shutdown_background();
    outcome
}

/// Writes to standard output. A closed pipe, as when piping into `head`, is not an error.
fn print(text: &str) -> Result<(), Failure> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Failure::failed(error)),
        _ => Ok(()),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(value).map_err(Failure::failed)?;
    print(&terminal::sanitize(&(json + "\n")))
}

/// Prints a message to standard error, so that it does not mix with piped output.
fn note(text: &str) {
    let line = format!("{}\n", terminal::sanitize(text));
    log_queue::Stderr.write_all(line.as_bytes()).ok();
    log_queue::flush(log_queue::EXIT_TIMEOUT);
}

fn warn(warning: impl std::fmt::Display) {
    note(&format!("warning: {warning}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example() {
        fn check(command: &clap::Command) {
            let help = command.get_after_help().map(ToString::to_string);
            let name = command.get_name();
            assert!(help.is_some_and(|help| help.contains("Example")), "{name}");
            command.get_subcommands().for_each(check);
        }
        Cli::command().debug_assert();
        check(&Cli::command());
    }

    #[test]
    fn help_never_prints_a_variable_that_may_hold_a_secret() {
        fn check(command: &clap::Command) -> usize {
            let mut hidden = 0;
            for arg in command.get_arguments() {
                let variable = arg.get_env().unwrap_or_default().to_string_lossy();
                let endings = ["_KEY", "_URL", "_STORE", "_SERVER"];
                if endings.iter().any(|ending| variable.ends_with(ending)) {
                    assert!(arg.is_hide_env_values_set(), "{variable}");
                    hidden += 1;
                }
            }
            hidden + command.get_subcommands().map(check).sum::<usize>()
        }
        assert!(check(&Cli::command()) > 0);
    }
}
