//! Tests of the library API, including the execution modes with agents that block their thread.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use decision_router::ToolExecutionMode::{self, Parallel, ParallelSubscribe, Sequential};
use decision_router::{
    Agent, AgentCaller, Answer, Ask, Call, CallError, CallErrorCode, DecisionModel, Deltas,
    ModelError, Outcome, Output, Query, Relevance, Reply, ResultStatus, RouteError, RouteRequest,
    Router, RouterBuilder, Status, async_trait,
};

use crate::support::soon;

const AGENTS: usize = 5;

/// A model that gives every agent this probability, and picks the first agent in a choice.
struct FixedModel(f64);

#[async_trait]
impl DecisionModel for FixedModel {
    fn name(&self) -> &str {
        "eager"
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        Ok(match &query.questions.ask {
            Ask::Relevance(questions) => {
                Answer::relevance(questions.iter().map(|_| Relevance::Probability(self.0)))
            }
            _ => Answer::chosen(Some(0)),
        })
    }
}

struct FnAgent<F>(F);

#[async_trait]
impl<F: Fn(Call) -> A + Send + Sync, A: Future<Output = String> + Send> AgentCaller for FnAgent<F> {
    async fn call(&self, call: Call, _: Deltas) -> Result<Reply, CallError> {
        Ok(Reply::new(self.0(call).await))
    }
}

/// Returns a builder with five agents, all of which are selected and call `work` with their index.
fn five_agents<A>(
    mode: ToolExecutionMode,
    work: impl Fn(usize) -> A + Send + Sync + 'static,
) -> RouterBuilder
where
    A: Future<Output = String> + Send + 'static,
{
    let work = Arc::new(work);
    let builder = Router::builder()
        .model(FixedModel(0.9))
        .activation_threshold(0.5)
        .tool_execution_mode(mode);
    (0..AGENTS).fold(builder, |builder, number| {
        let work = Arc::clone(&work);
        builder.agent(Agent::new(
            &format!("agent-{number}"),
            FnAgent(move |_| work(number)),
        ))
    })
}

async fn route(builder: RouterBuilder) -> Outcome {
    soon(builder.build().await.unwrap().route("go"))
        .await
        .unwrap()
}

fn outputs(outcome: &Outcome) -> Vec<&str> {
    let Output::Many(outputs) = &outcome.output else {
        panic!("{outcome:?}")
    };
    outputs.values().map(|output| output.as_str()).collect()
}

/// Runs five calls that each await `pause`, and returns a log of when each began and ended.
async fn timeline<P: Future + Send + 'static>(mode: ToolExecutionMode, pause: fn() -> P) -> String {
    let log = Arc::new(Mutex::new(String::new()));
    let shared = Arc::clone(&log);
    route(five_agents(mode, move |number| {
        let log = Arc::clone(&shared);
        async move {
            log.lock().unwrap().push_str(&format!("({number}"));
            pause().await;
            log.lock().unwrap().push(')');
            String::new()
        }
    }))
    .await;
    log.lock().unwrap().clone()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn blocking_calls_run_one_after_another_on_the_requests_own_thread_unless_subscribed() {
    for mode in [ToolExecutionMode::None, Sequential, Parallel] {
        let block = || async { thread::sleep(Duration::from_millis(10)) };
        assert_eq!(timeline(mode, block).await, "(0)(1)(2)(3)(4)", "{mode}");
        let outcome = route(five_agents(mode, async |_| {
            format!("{:?}", thread::current().id())
        }))
        .await;
        assert_eq!(
            outputs(&outcome),
            [&format!("{:?}", thread::current().id()); AGENTS]
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn five_blocking_calls_overlap_on_two_cores_under_parallel_subscribe() {
    let all_inside = Arc::new(Barrier::new(AGENTS));
    let outcome = route(five_agents(ParallelSubscribe, move |number| {
        let all_inside = Arc::clone(&all_inside);
        async move {
            all_inside.wait();
            number.to_string()
        }
    }))
    .await;
    assert_eq!(outputs(&outcome), ["0", "1", "2", "3", "4"]);
    assert_eq!(outcome.tool_execution_mode, ParallelSubscribe);
}

#[tokio::test(start_paused = true)]
async fn waiting_calls_overlap_in_parallel_and_never_in_sequence() {
    let wait = || tokio::time::sleep(Duration::from_secs(1));
    assert_eq!(timeline(Sequential, wait).await, "(0)(1)(2)(3)(4)");
    assert_eq!(timeline(Parallel, wait).await, "(0(1(2(3(4)))))");
    assert_eq!(
        timeline(ToolExecutionMode::None, wait).await,
        "(0(1(2(3(4)))))"
    );
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_hangs_opens_its_breaker_under_the_default_settings() {
    let hanging = Agent::new("a", FnAgent(|_| std::future::pending()));
    let builder = Router::builder().model(FixedModel(0.9)).agent(hanging);
    let router = builder.build().await.unwrap();
    let failure = async || match router.route("go").await {
        Err(RouteError::AgentsFailed { results, .. }) => results[0].error.as_ref().unwrap().code,
        other => panic!("{other:?}"),
    };
    for _ in 0..5 {
        assert_eq!(failure().await, CallErrorCode::AgentTimeout);
    }
    assert_eq!(failure().await, CallErrorCode::CircuitOpen);
}

#[tokio::test]
async fn a_given_executor_starts_the_calls_and_is_not_held_while_they_wait() {
    let (queue, tasks) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
    let only_thread = thread::Builder::new().name("mine".into());
    only_thread
        .spawn(move || tasks.iter().for_each(|task| task()))
        .unwrap();
    let all_waiting = Arc::new(tokio::sync::Barrier::new(AGENTS));
    let builder = five_agents(ParallelSubscribe, move |_| {
        let all_waiting = Arc::clone(&all_waiting);
        async move {
            let started_on = thread::current().name().unwrap().to_owned();
            // A timer can be created only inside the runtime's context.
            tokio::join!(all_waiting.wait(), tokio::time::sleep(Duration::ZERO));
            started_on
        }
    });
    let outcome = route(builder.executor(move |task| queue.send(task).unwrap())).await;
    assert_eq!(outputs(&outcome), ["mine"; AGENTS]);
}

#[tokio::test]
async fn the_other_modes_do_not_use_the_executor() {
    for mode in [ToolExecutionMode::None, Sequential, Parallel] {
        let outcome = route(five_agents(mode, async |_| String::new()).executor(drop)).await;
        assert_eq!(outcome.status, Status::Ok);
    }
}

#[tokio::test]
async fn a_call_that_panics_is_an_error_result_in_every_mode() {
    for &mode in ToolExecutionMode::ALL {
        let outcome = route(five_agents(mode, async |number| {
            if number == 1 {
                panic!("boom")
            } else {
                String::new()
            }
        }))
        .await;
        assert_eq!(
            (outcome.status, outputs(&outcome).len()),
            (Status::Partial, AGENTS - 1)
        );
        assert_eq!(outcome.results[1].status, ResultStatus::Error);
        assert_eq!(
            outcome.results[1].error.as_ref().unwrap().message,
            "agent-1: the call panicked"
        );
    }
}

#[test]
fn the_modes_are_listed_in_order_and_parse_by_their_exact_names() {
    let names: Vec<String> = ToolExecutionMode::ALL
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        names,
        ["NONE", "SEQUENTIAL", "PARALLEL", "PARALLEL_SUBSCRIBE"]
    );
    let parsed: Vec<ToolExecutionMode> = names.iter().map(|name| name.parse().unwrap()).collect();
    assert_eq!(parsed, ToolExecutionMode::ALL);
    for wrong in ["parallel", " NONE", ""] {
        assert!(wrong.parse::<ToolExecutionMode>().is_err(), "{wrong}");
    }
}

#[tokio::test]
async fn the_builder_refuses_a_missing_model_and_lists_every_bad_setting() {
    let agent = |name| Agent::new(name, FnAgent(async |_| String::new()));
    let builder = Router::builder()
        .activation_threshold(1.5)
        .min_probability(f64::NAN)
        .choice_question(" ")
        .relevance_question_template("Is it?")
        .agent(agent("a"))
        .agent(agent("A"));
    let invalid = builder.build().await.err().unwrap();
    let fields: Vec<&str> = invalid
        .errors()
        .iter()
        .map(|error| error.field.as_str())
        .collect();
    let expected = [
        "choice_question",
        "relevance_question_template",
        "activation_threshold",
        "min_probability",
        "model",
        "agents[1].name",
    ];
    assert_eq!(fields, expected);
}

#[tokio::test]
async fn a_request_overrides_the_routers_settings_under_the_same_rules() {
    let router = five_agents(Parallel, async |number| number.to_string())
        .build()
        .await
        .unwrap();
    let choice = router.route(
        RouteRequest::new("go")
            .activation_threshold(None)
            .agents(["agent-3", "agent-1"]),
    );
    assert_eq!(choice.await.unwrap().output, Output::One("3".into()));
    let raised = router.route(RouteRequest::new("go").max_agents(65)).await;
    assert!(matches!(raised, Err(RouteError::Invalid(_))), "{raised:?}");
}

#[tokio::test]
async fn a_low_confidence_answer_is_accepted_only_if_the_next_model_fails() {
    struct Failing(Arc<AtomicUsize>);

    #[async_trait]
    impl DecisionModel for Failing {
        fn name(&self) -> &str {
            "failing"
        }

        async fn decide(&self, _: &Query) -> Result<Answer, ModelError> {
            self.0.fetch_add(1, SeqCst);
            Err(ModelError::new("no luck"))
        }
    }

    let asked = Arc::new(AtomicUsize::new(0));
    let first = |p| {
        let builder = Router::builder()
            .activation_threshold(0.5)
            .model_if_sure(FixedModel(p), 0.9);
        builder.agent(Agent::new("a", FnAgent(async |_| String::new())))
    };
    for confident in [0.95, 0.05] {
        let outcome = route(first(confident).model(Failing(Arc::clone(&asked)))).await;
        assert_eq!(
            (outcome.decision.probabilities["a"], asked.load(SeqCst)),
            (confident, 0)
        );
    }
    assert_eq!(
        route(first(0.6).model(FixedModel(0.7)))
            .await
            .decision
            .probabilities["a"],
        0.7
    );
    let decision = route(first(0.6).model(Failing(asked))).await.decision;
    assert_eq!(decision.probabilities["a"], 0.6);
    assert_eq!(decision.warnings[0], "the model failing failed: no luck");
    assert!(decision.warnings[1].contains("below its accept_above"));
}

struct Declining;

#[async_trait]
impl AgentCaller for Declining {
    async fn call(&self, _: Call, _: Deltas) -> Result<Reply, CallError> {
        Err(CallError::declined())
    }
}

#[tokio::test]
async fn an_agent_declines_and_a_request_excludes_another() {
    let answering = |name| Agent::new(name, FnAgent(async |_| "hello".to_owned()));
    let builder = Router::builder()
        .model(FixedModel(0.9))
        .agent(answering("excluded"))
        .agent(Agent::new("declining", Declining))
        .agent(answering("right"));
    let router = builder.max_declines(1).build().await.unwrap();
    let request = RouteRequest::new("go").exclude_agents(["excluded"]);
    let outcome = soon(router.route(request)).await.unwrap();
    assert_eq!(outcome.decision.selected, ["right"]);
    assert_eq!(outcome.results[0].status, ResultStatus::Declined);
}
