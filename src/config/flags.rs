//! The flags and environment variables that override the config file.

use std::ffi::OsString;

use clap::Args;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Settings (each overrides the config file)")]
pub(crate) struct Overrides {
    #[command(flatten)]
    pub routing: RoutingFlags,
    #[command(flatten)]
    pub access: AccessFlags,
    /// Where agents and conversations are kept: sqlite://FILE, postgres://... or memory [default: sqlite://decision-router.db]
    #[arg(long, env = "ROUTER_STORE", value_name = "URL")]
    pub store: Option<String>,
    /// A key that may only route requests
    #[arg(long, env = "ROUTER_API_KEY", value_name = "KEY")]
    pub api_key: Option<String>,
    /// How logs are written: plain or json [default: plain]
    #[arg(long, env = "ROUTER_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<String>,
    /// Whether `[llm]` stays out of the chain of models unless `[[models]]` names it.
    #[arg(skip)]
    pub decides_locally: bool,
}

/// The overrides for `[llm]`, which `demo` also accepts.
#[derive(Args, Clone, Default)]
pub(crate) struct LlmFlags {
    /// The chat model that writes the agents' examples, and decides where the local model cannot, such as openai/gpt-6-luna
    #[arg(long, env = "ROUTER_LLM", value_name = "PROVIDER/NAME")]
    pub llm: Option<String>,
    /// The full URL of its chat completions endpoint, in place of a provider
    #[arg(long, env = "ROUTER_LLM_URL", value_name = "URL")]
    pub llm_url: Option<String>,
    /// Its key [default: the provider's usual variable, such as OPENAI_API_KEY]
    #[arg(long, env = "ROUTER_LLM_API_KEY", value_name = "KEY")]
    pub llm_api_key: Option<String>,
}

/// The overrides for the server's address and access control, which `demo` also accepts.
#[derive(Args, Clone, Default)]
pub(crate) struct AccessFlags {
    /// The address and port to serve on [default: 127.0.0.1:8080]
    #[arg(long, env = "ROUTER_LISTEN", value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// A key with the role admin. Prefer the environment variable: other users can see a process's flags
    #[arg(long, env = "ROUTER_ADMIN_KEY", value_name = "KEY")]
    pub admin_key: Option<String>,
    /// Serve beyond loopback without keys, so that anyone who can connect may register and call agents
    #[arg(long, env = "ROUTER_ALLOW_ANONYMOUS", value_parser = yes_or_no)]
    pub allow_anonymous: bool,
    /// The host names that clients may use for a server that has no keys, separated by commas
    #[arg(long, env = "ROUTER_ALLOWED_HOSTS", value_name = "HOSTS")]
    pub allowed_hosts: Option<String>,
}

/// The overrides that affect decisions, which commands that start no server also accept.
#[derive(Args, Clone, Default)]
pub(crate) struct RoutingFlags {
    /// The TOML config file
    #[arg(long, short, env = "ROUTER_CONFIG", value_name = "FILE")]
    pub config: Option<OsString>,
    #[command(flatten)]
    pub llm: LlmFlags,
    /// The kind of the single decision model to use: local, llm, chat, systemone, openai-decisions or gemini-decisions [default: local]
    #[arg(long, env = "ROUTER_MODEL_KIND", value_name = "KIND")]
    pub model_kind: Option<String>,
    /// The full URL of the remote model's endpoint
    #[arg(long, env = "ROUTER_MODEL_URL", value_name = "URL")]
    pub model_url: Option<String>,
    /// The model's name; for local, multilingual, a hub model or a folder
    #[arg(long, env = "ROUTER_MODEL", value_name = "NAME")]
    pub model: Option<String>,
    /// The remote model's key
    #[arg(long, env = "ROUTER_MODEL_API_KEY", value_name = "KEY")]
    pub model_api_key: Option<String>,
    /// Call every agent with at least this probability, instead of only the most probable one
    #[arg(long, env = "ROUTER_ACTIVATION_THRESHOLD", value_name = "P")]
    #[arg(allow_negative_numbers = true)]
    pub activation_threshold: Option<String>,
    /// Choice mode: offer "none of these", and select no agent unless the chosen one has at least this probability
    #[arg(long, env = "ROUTER_MIN_PROBABILITY", value_name = "P")]
    #[arg(allow_negative_numbers = true)]
    pub min_probability: Option<String>,
    /// The agent that receives the request when no other is selected
    #[arg(long, env = "ROUTER_FALLBACK_AGENT", value_name = "NAME")]
    pub fallback_agent: Option<String>,
    /// How several agents are called: NONE, SEQUENTIAL, PARALLEL or PARALLEL_SUBSCRIBE [default: NONE]
    #[arg(long, env = "ROUTER_TOOL_EXECUTION_MODE", value_name = "MODE")]
    pub tool_execution_mode: Option<String>,
}

/// Parses a boolean as people type it. An empty value is false. An unknown word is refused, so
/// that a typo cannot open a server to everyone.
pub(crate) fn yes_or_no(word: &str) -> Result<bool, &'static str> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("it must be true or false"),
    }
}
