use super::flags::RoutingFlags;
use super::*;
use crate::chain::ModelKind;
use crate::dispatch::ToolExecutionMode;

fn parse(text: &str, overrides: &Overrides) -> Result<Config, ConfigError> {
    Config::parse(text, overrides, &|name| {
        name.ends_with("KEY").then(|| format!("value-of-{name}"))
    })
}

fn errors(text: &str, overrides: &Overrides) -> Vec<String> {
    parse(text, overrides)
        .err()
        .map(|error| error.0)
        .unwrap_or_default()
}

fn routing(routing: RoutingFlags) -> Overrides {
    Overrides {
        routing,
        ..Overrides::default()
    }
}

#[test]
fn every_error_is_reported_at_once_with_its_file_key_and_fix() {
    let text = "[server]\nlisten = 'everywhere'\n[store]\nurl = '${DATABASE}'\n[routing]\nactivation_threshold = nan\n\
                [routers.a]\nmax_agent = 1\n[[models]]\nkind = 'gpt'\nmodel = 'm'\n[[agents]]\nurl = '${SOME_KEY}'\n[limit]";
    let overrides = routing(RoutingFlags {
        config: Some("r.toml".into()),
        tool_execution_mode: Some("fast".into()),
        ..RoutingFlags::default()
    });
    let errors = errors(text, &overrides);
    let expected = [
        "r.toml: store.url needs the environment variable DATABASE, which is not set",
        "r.toml: server.listen must be an address and a port, such as 127.0.0.1:8080, got \"everywhere\"",
        "r.toml: routing.activation_threshold must be a number, got a string",
        "--tool-execution-mode or ROUTER_TOOL_EXECUTION_MODE: routing.tool_execution_mode must be NONE,",
        "r.toml: routers.a.max_agent is not a known field; did you mean max_agents?",
        "r.toml: agents[0].url must be an http or https URL",
        "r.toml: agents[0].name is required",
        "r.toml: models[0].kind must be one of `systemone`, `openai-decisions`, `gemini-decisions`, `chat`, `llm`, `local`, got gpt",
        "r.toml: limit is not a known field; did you mean limits?",
    ];
    for start in expected {
        assert!(
            errors.iter().any(|error| error.starts_with(start)),
            "{start}\n{errors:#?}"
        );
    }
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
}

#[test]
fn errors_quote_no_secret() {
    let errors = errors("[[keys]]\nkey = sk-secret", &Overrides::default());
    assert!(
        errors[0].contains("line 2, column 7") && !errors[0].contains("sk-secret"),
        "{errors:?}"
    );
    let errors = self::errors("server.listen = '${A_KEY}'", &Overrides::default());
    assert!(errors[0].ends_with("got \"<redacted>\""), "{errors:?}");
}

#[test]
fn a_non_loopback_address_needs_a_key_or_allow_anonymous() {
    let open = |change: fn(&mut Overrides)| {
        let mut flags = Overrides::default();
        flags.access.listen = Some("0.0.0.0:8080".into());
        change(&mut flags);
        flags
    };
    assert!(errors("", &open(|_| {}))[0].contains("--allow-anonymous"));
    assert!(parse("", &open(|flags| flags.access.allow_anonymous = true)).is_ok());
    assert!(parse("", &open(|flags| flags.api_key = Some("k".into()))).is_ok());
    let blank_key = open(|flags| {
        flags.access.admin_key = Some(" ".into());
        flags.access.allow_anonymous = true;
    });
    let empty = errors("", &blank_key);
    assert_eq!(
        empty,
        ["--admin-key or ROUTER_ADMIN_KEY: keys[0].key must not be empty"]
    );
}

#[test]
fn flags_override_the_file_and_overridden_variables_need_not_be_set() {
    let text = "store.url = '${UNSET}'\n[routing]\nactivation_threshold = 0.2\ntool_execution_mode = 'parallel'";
    let flags = RoutingFlags {
        activation_threshold: Some("0.7".into()),
        tool_execution_mode: Some(String::new()),
        ..RoutingFlags::default()
    };
    let config = parse(
        text,
        &Overrides {
            store: Some("memory".into()),
            ..routing(flags)
        },
    )
    .unwrap();
    assert_eq!(config.routing.activation_threshold.unwrap().get(), 0.7);
    assert_eq!(
        config.routing.tool_execution_mode,
        ToolExecutionMode::Parallel
    );
    assert!(matches!(config.store, StoreUrl::Memory));
}

#[test]
fn the_minimum_probability_and_the_fallback_agent_override_the_file() {
    let text = "[routing]\nmin_probability = 0.2\nfallback_agent = 'desk'";
    let flags = |minimum: &str, fallback: &str| {
        routing(RoutingFlags {
            min_probability: Some(minimum.into()),
            fallback_agent: Some(fallback.into()),
            ..RoutingFlags::default()
        })
    };
    for (given, minimum, fallback) in [
        (flags("0.7", "007"), 0.7, "007"),
        (flags("", ""), 0.2, "desk"),
    ] {
        let settings = parse(text, &given).unwrap().routing;
        assert_eq!(settings.min_probability.unwrap().get(), minimum);
        assert_eq!(settings.fallback_agent.as_deref(), Some(fallback));
    }
    assert_eq!(
        errors(text, &flags("1.5", "a/b")),
        [
            "--fallback-agent or ROUTER_FALLBACK_AGENT: routing.fallback_agent must hold only letters, digits, inner spaces and _ . -, got '/'",
            "--min-probability or ROUTER_MIN_PROBABILITY: routing.min_probability must be strictly between 0 and 1, got 1.5",
        ]
    );
}

#[test]
fn a_model_kind_makes_that_model_the_only_one_and_a_key_goes_to_the_first_remote_one() {
    let cascade = "[[models]]\nkind = 'local'\n[[models]]\nkind = 'systemone'\nmodel = 'm'\napi_key = '${UNSET}'";
    let is_local = |flags| {
        let models = parse(cascade, &routing(flags)).unwrap().models;
        models
            .iter()
            .map(|model| matches!(model.kind, ModelKind::Local(_)))
            .collect::<Vec<_>>()
    };
    let key = RoutingFlags {
        model_api_key: Some("k".into()),
        ..RoutingFlags::default()
    };
    assert_eq!(is_local(key.clone()), [true, false]);
    assert_eq!(
        is_local(RoutingFlags {
            model_kind: Some("systemone".into()),
            ..key.clone()
        }),
        [false]
    );
    assert_eq!(
        is_local(RoutingFlags {
            model_kind: Some("local".into()),
            ..RoutingFlags::default()
        }),
        [true]
    );
    assert_eq!(
        errors("", &routing(key))[0],
        "--model-kind or ROUTER_MODEL_KIND: models[0].kind is required"
    );
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}[routing]\r\nmax_agents = 3\r\n").unwrap();
    let overrides = routing(RoutingFlags {
        config: Some(file.path().into()),
        ..RoutingFlags::default()
    });
    assert_eq!(Config::load(&overrides).unwrap().routing.max_agents, 3);
}

#[test]
fn every_shipped_config_loads() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap();
    let paths = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "toml"));
    let loaded = paths.inspect(|path| {
        assert_eq!(
            errors(&read_text(path).unwrap(), &Overrides::default()),
            [""; 0],
            "{path:?}"
        )
    });
    assert!(loaded.count() >= 4);
}

#[test]
fn the_reference_file_states_the_real_defaults_and_its_examples_are_valid() {
    let reference = include_str!("../../config/reference.toml");
    let documented = parse(reference, &Overrides::default()).unwrap();
    let defaults = parse("", &Overrides::default()).unwrap();
    let settings = |c: &Config| {
        (
            c.limits,
            c.cache,
            c.breaker,
            c.conversations,
            c.routing.clone(),
            c.server.clone(),
            c.store.to_string(),
        )
    };
    assert!(settings(&documented) == settings(&defaults));
    let lines = reference.lines().map(|line| {
        line.strip_prefix('#')
            .filter(|rest| !rest.starts_with(' '))
            .unwrap_or(line)
    });
    assert_eq!(
        errors(&lines.collect::<Vec<_>>().join("\n"), &Overrides::default()),
        [""; 0]
    );
}

#[test]
fn a_named_router_can_turn_off_what_the_defaults_turn_on() {
    let text = "routing.activation_threshold = 0.5\nrouters.one.activation_threshold = false";
    let config = parse(text, &Overrides::default()).unwrap();
    assert_eq!(config.routers["one"].activation_threshold, None);
}

#[test]
fn an_unquoted_key_is_not_shown_in_errors() {
    let text = "keys = [{ name = 'a', key = 123456 }]\nmodels = [{ kind = 'systemone', api_key = 1234.56 }]";
    assert_eq!(
        errors(text, &Overrides::default()),
        [
            "settings: keys[0].key must be a string, got a number",
            "settings: models[0].api_key must be a string, got a number",
        ]
    );
}

#[test]
fn a_keys_tags_are_not_empty_and_equal_those_of_keys_with_the_same_name() {
    let text = "keys = [{ name = 'a', key = '1', tags = ['x', 'y'] }, { name = 'a', key = '2', tags = ['y', 'x'] }, \
                { name = 'a', key = '3' }]";
    assert_eq!(
        errors(text, &Overrides::default()),
        [
            "settings: keys[2].tags must be the same for every key named a, because they share their conversations"
        ]
    );
    let text = "keys = [{ name = 'a', key = '1', tags = [] }]";
    assert!(
        errors(text, &Overrides::default())[0].contains("keys[0].tags must have at least one tag")
    );
}

fn llm(model: &str) -> Overrides {
    let mut overrides = Overrides::default();
    overrides.routing.llm.llm = Some(model.into());
    overrides
}

#[test]
fn each_provider_has_its_url_and_its_key_variable() {
    for (provider, base, variable) in [
        ("openai", "api.openai.com/v1", "OPENAI"),
        ("anthropic", "api.anthropic.com/v1", "ANTHROPIC"),
        (
            "gemini",
            "generativelanguage.googleapis.com/v1beta/openai",
            "GEMINI",
        ),
        ("openrouter", "openrouter.ai/api/v1", "OPENROUTER"),
        ("groq", "api.groq.com/openai/v1", "GROQ"),
        ("mistral", "api.mistral.ai/v1", "MISTRAL"),
        ("deepseek", "api.deepseek.com", "DEEPSEEK"),
        ("xai", "api.x.ai/v1", "XAI"),
        ("together", "api.together.ai/v1", "TOGETHER"),
        ("fireworks", "api.fireworks.ai/inference/v1", "FIREWORKS"),
    ] {
        let flags = llm(&format!("{provider}/maker/name"));
        let expected = serde_json::json!({
            "model": "maker/name",
            "url": format!("https://{base}/chat/completions"),
            "api_key": format!("value-of-{variable}_API_KEY"),
        });
        assert_eq!(parse("", &flags).unwrap().tree["llm"], expected);
        let missing = format!(
            "--llm or ROUTER_LLM: llm.model needs the environment variable {variable}_API_KEY, which is not set"
        );
        for value in [None, Some(String::new())] {
            let error = Config::parse("", &flags, &|_| value.clone()).err().unwrap();
            assert_eq!(error.0, [&*missing]);
        }
    }
}

#[test]
fn ollama_needs_no_key_and_has_the_limits_of_its_example_file() {
    let last_model = |text: &str, flags: &Overrides| {
        let models = Config::parse(text, flags, &|_| None).unwrap().models;
        format!("{:?}", models.last().unwrap().kind)
    };
    let no_flags = Overrides::default();
    let example = last_model(include_str!("../../config/ollama.toml"), &no_flags);
    assert_eq!(last_model("", &llm("ollama/llama3.2")), example);
    let by_url = "url = 'http://127.0.0.1:11434/v1/chat/completions'\nmodel = 'llama3.2'";
    for table in ["[llm]", "[[models]]\nkind = 'chat'"] {
        assert_eq!(
            last_model(&format!("{table}\n{by_url}"), &no_flags),
            example
        );
    }
}

#[test]
fn a_providers_key_goes_to_no_other_url() {
    let mut flags = llm("openai/m");
    flags.routing.llm.llm_url = Some("http://127.0.0.1:1/".into());
    let expected = serde_json::json!({"model": "openai/m", "url": "http://127.0.0.1:1/"});
    assert_eq!(parse("", &flags).unwrap().tree["llm"], expected);

    let file = "llm = { model = 'openai/m', api_key = 'own', headers.authorization = 'own' }";
    let key = |model| parse(file, &llm(model)).unwrap().tree["llm"]["api_key"].take();
    assert_eq!(key("openai/other"), "own");
    assert_eq!(key("groq/m"), "value-of-GROQ_API_KEY");
}

#[test]
fn llm_alone_follows_a_local_model_that_measures_agreement_and_stores_nothing() {
    let mut flags = llm("groq/m");
    flags.routing.model = Some("multilingual".into());
    let models = parse("", &flags).unwrap().models;
    let learning = models[0].learning.unwrap();
    assert_eq!((learning.learn, learning.target_agreement), (false, 0.95));
    assert!(matches!(&models[0].kind, ModelKind::Local(it) if it.model.is_some()));
    assert!(matches!(
        models[1..],
        [ModelSettings {
            kind: ModelKind::Remote(_),
            ..
        }]
    ));
    let own = parse("models = [{ kind = 'local' }]", &llm("groq/m")).unwrap();
    assert_eq!(own.models.len(), 1);
}

#[test]
fn a_mistake_around_llm_is_reported_once_with_its_fix() {
    for (text, expected) in [
        (
            "llm.model = 'gpt-6-luna'",
            "llm.model must be PROVIDER/NAME",
        ),
        (
            "llm.model = 'opnai/m'",
            "The providers are openai, anthropic,",
        ),
        ("llm.model = 'openai/'", "llm.model must not be blank"),
        ("llm.url = 'http://127.0.0.1:1/'", "llm.model is required"),
        (
            "llm = { model = 'xai/m', retries = 99 }",
            "llm.retries must be at most 10",
        ),
        (
            "models = [{ kind = 'llm' }]",
            "needs an [llm] table or --llm",
        ),
        (
            "models = [{ kind = 'local', target_agreement = 0.9 }]",
            "models[0].target_agreement needs a model to agree with",
        ),
    ] {
        let errors = errors(text, &Overrides::default());
        assert!(
            errors.len() == 1 && errors[0].contains(expected),
            "{errors:?}"
        );
    }
}
