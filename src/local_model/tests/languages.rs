//! Tests of text that the default encoder cannot read.

use super::*;

fn is_flagged(answer: &Answer) -> bool {
    answer.warnings.iter().any(|it| it.contains("cannot read"))
}

#[tokio::test]
async fn another_language_gets_low_probabilities_and_no_confidence_in_either_mode() {
    let (model, agents) = (model().await, help_desk());
    for input in [
        "Wo bleibt mein Paket?",
        "Me cobraron dos veces",
        "我的包裹在哪里",
        "Hello! Где моя посылка? Thanks",
    ] {
        let forced = query(&agents, Ask::choice("Who?", false), input);
        let mut follow_up = choice(&agents, input);
        follow_up.last_agent = Some("billing".into());
        for query in [
            choice(&agents, input),
            relevance(&agents, input),
            forced,
            follow_up,
        ] {
            let answer = model.decide(&query).await.unwrap();
            assert!(
                is_flagged(&answer) && answer.confidence() == 0.0,
                "{input}: {answer:?}"
            );
            if let Verdict::Choice(choice) = &answer.verdict {
                assert!(choice.none < Some(0.5), "{input}: {answer:?}");
            }
            assert_selects(&model, &query, &[]).await;
        }
    }
}

#[tokio::test]
async fn words_that_an_agents_examples_use_are_readable() {
    let mut agents = help_desk();
    agents.push(agent(
        "versand",
        "Pakete",
        &["Wo bleibt mein Paket?", "Meine Lieferung fehlt"],
    ));
    agents.push(agent(
        "cluster",
        "Kubernetes",
        &["kubectl rollout fails", "restart the kubelet"],
    ));
    for (input, expected) in [
        ("Wo bleibt meine Lieferung?", "versand"),
        ("kubelet kubectl rollout", "cluster"),
    ] {
        let (model, query) = (model().await, choice(&agents, input));
        assert!(!is_flagged(&model.decide(&query).await.unwrap()), "{input}");
        assert_selects(&model, &query, &[expected]).await;
    }
}

#[tokio::test]
async fn a_long_text_without_spaces_warns_of_the_part_that_was_not_read() {
    let input = "今天的天气很好，我们一起去公园散步吧。".repeat(55);
    let answer = model()
        .await
        .decide(&choice(&help_desk(), input))
        .await
        .unwrap();
    assert!(
        answer
            .warnings
            .iter()
            .any(|it| it.contains("the input is long")),
        "{answer:?}"
    );
}

#[tokio::test]
async fn short_english_requests_are_readable_although_the_vocabulary_lacks_their_words() {
    let model = model().await;
    for (description, input) in [
        ("Billing questions", "Refund my invoice"),
        ("Billing questions", "Please resend the invoice"),
        ("Accounts", "Deactivate my login"),
        ("Invoices and refunds", "refund invoice"),
        ("Refund an invoice", "refunds invoices"),
        ("Networks", "cant conect to the wfii"),
        ("Networks", "okta sso mfa"),
        ("Careers", "résumé review"),
        (
            "Advice",
            "Supabase vs Firebase vs AWS Amplify - which should we use?",
        ),
        ("Advice", "Supabase, Firebase, Netlify, Vercel, Heroku"),
    ] {
        let agents = vec![agent("desk", description, &[])];
        let answer = model.decide(&choice(&agents, input)).await.unwrap();
        assert!(!is_flagged(&answer), "{input}");
    }
}

/// Returns settings for a copy of the default encoder that has this profile.
async fn with_profile(folder: &std::path::Path, profile: &str) -> LocalSettings {
    let files = files::locate(files::DEFAULT_MODEL).await.unwrap();
    for (name, bytes) in [
        ("model.onnx", &*files.model.bytes),
        ("tokenizer.json", &files.tokenizer.bytes),
        ("profile.toml", profile.as_bytes()),
    ] {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
    LocalSettings {
        model: Some(folder.display().to_string()),
        ..LocalSettings::default()
    }
}

#[tokio::test]
async fn a_second_encoder_has_its_own_profile_and_vectors_and_shares_the_cores() {
    let first = [Arc::new(model().await)];
    let folder = tempfile::tempdir().unwrap();
    let settings = with_profile(folder.path(), "prefix = 'Refund my invoice. '").await;
    let second = LocalModel::load(&settings, 1, None, &first).await.unwrap();
    assert!(Arc::ptr_eq(&first[0].pool.cores, &second.pool.cores));
    assert_ne!(first[0].pool.encoder.id, second.pool.encoder.id);

    let query = choice(&help_desk(), "Who won the 1998 World Cup?");
    let total = async |model| probabilities(model, &query).await.iter().sum::<f64>();
    // With a prefix in common, even unrelated texts resemble each other.
    assert!(total(&first[0]).await < 0.5 && total(&second).await > 0.5);
}
