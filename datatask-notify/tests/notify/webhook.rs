use std::time::Duration;

use axum::http::StatusCode;
use chrono::Utc;
use datatask_core::alert::{Alert, Filter};
use datatask_core::{Context, Engine, Manifest, Outcome, from_fn};
use datatask_notify::{Format, SendError, SetupError, Webhook};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::receiver::Receiver;

const KEY: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// Subscribes `webhook` to an engine, in which a task writes `log` and fails.
async fn fail(webhook: Webhook, name: &str, log: String) -> Engine {
    let job = from_fn(move |_, context: Context| {
        let log = log.clone();
        async move {
            context.log(log).await;
            Outcome::exited(1)
        }
    });
    let engine = Engine::builder(job)
        .url("https://jobs.test")
        .start()
        .await
        .unwrap();
    webhook
        .subscribe(&engine, "hook", Filter::new())
        .await
        .unwrap();
    engine
        .run(Manifest::builder(name).build().unwrap())
        .await
        .unwrap();
    engine
}

async fn message(format: Format, name: &str, log: &str) -> Value {
    let mut receiver = Receiver::start().await;
    let webhook = Webhook::new(&receiver.url).unwrap().format(format);
    let _engine = fail(webhook, name, log.to_owned()).await;
    receiver.next().await.json()
}

#[tokio::test]
async fn each_try_has_the_same_id_and_a_new_signature_and_waits_as_long_as_it_was_asked() {
    let mut receiver = Receiver::start().await;
    receiver.answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3")]));
    let webhook = Webhook::new(&receiver.url).unwrap().secret(KEY).unwrap();
    let _engine = fail(webhook, "load", "oops".to_owned()).await;

    let (first, second) = (receiver.next().await, receiver.next().await);
    assert!(second.at - first.at >= Duration::from_secs(3));
    assert_eq!(first.body, second.body);
    for request in [&first, &second] {
        assert_eq!(
            request.headers["webhook-id"],
            first.json()["id"].as_str().unwrap()
        );
        assert_eq!(request.headers["content-type"], "application/json");
    }
    for name in ["webhook-timestamp", "webhook-signature"] {
        assert_ne!(first.headers[name], second.headers[name]);
    }
}

#[tokio::test]
async fn nothing_is_sent_after_a_410_or_before_a_distant_date_and_no_redirect_is_followed() {
    let alert = Alert::test(Utc::now());
    let tomorrow = (Utc::now() + Duration::from_hours(24)).format("%a, %d %b %Y %T GMT");
    for (status, header, requests) in [
        (410, ("server", "test".to_owned()), 1),
        (503, ("retry-after", tomorrow.to_string()), 1),
        (429, ("retry-after", u64::MAX.to_string()), 1),
        (307, ("location", "/elsewhere".to_owned()), 2),
    ] {
        let mut receiver = Receiver::start().await;
        let webhook = Webhook::new(&receiver.url).unwrap();
        for _ in 0..2 {
            receiver.answer((StatusCode::from_u16(status).unwrap(), [header.clone()]));
            assert_eq!(webhook.send(&alert).await, Err(SendError::Status(status)));
        }
        let paths = Vec::from_iter(receiver.take_all().iter().map(|it| it.uri.to_string()));
        assert_eq!(paths, vec!["/"; requests], "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_never_answers_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = Webhook::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    assert_eq!(
        webhook.send(&Alert::test(Utc::now())).await,
        Err(SendError::Timeout)
    );
}

#[tokio::test]
async fn no_error_or_debug_output_shows_the_url_or_the_key() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.write_all(b"neither HTTP nor TLS\r\n\r\n").await;
        }
    });
    for scheme in ["http", "https"] {
        let webhook = Webhook::new(&format!("{scheme}://me:s3cr3t@{address}/s3cr3t?s3cr3t"));
        let webhook = webhook.unwrap().secret(KEY).unwrap();
        let error = webhook.send(&Alert::test(Utc::now())).await.unwrap_err();
        assert!(matches!(error, SendError::Unreachable(_)), "{error}");
        let shown = format!("{error} {error:?} {webhook:?}");
        assert!(
            ["s3cr3t", "127.0.0.1", "AAEC"]
                .iter()
                .all(|it| !shown.contains(it)),
            "{shown}"
        );
    }
    for url in ["", "example.com/hook", "file:///hook", "https://"] {
        assert_eq!(Webhook::new(url).err(), Some(SetupError::Url));
    }
}

#[tokio::test]
async fn a_slack_message_mentions_nobody_and_has_no_link_but_ours() {
    let log = "<!channel> <@U123> @here <https://evil.test|click> *a* & b";
    let message = message(Format::Slack, "<!everyone>", log).await;
    let text = message["text"].as_str().unwrap();
    let (words, link) = text.rsplit_once('\n').unwrap();
    assert!(words.starts_with("&lt;!everyone&gt; failed for "), "{text}");
    assert!(
        words.ends_with("*a* &amp; b") && message["mrkdwn"] == false,
        "{text}"
    );
    assert!(
        !words.contains(['<', '>']) && !words.contains("@here"),
        "{text}"
    );
    assert!(
        link.starts_with("<https://jobs.test/runs/") && link.ends_with("&amp;line=1>"),
        "{text}"
    );
}

#[tokio::test]
async fn a_slack_message_stays_under_2000_characters_however_much_is_escaped() {
    let log = vec!["&".repeat(190); 3].join("\n");
    let message = message(Format::Slack, "load", &log).await;
    let text = message["text"].as_str().unwrap();
    assert!(
        text.chars().count() < 2000 && text.contains("&amp;…\n<https://jobs.test/"),
        "{text}"
    );
}

#[tokio::test]
async fn a_teams_card_holds_the_words_as_text_runs_and_the_link_as_a_button() {
    let message = message(Format::Teams, "load", "<at>all</at> [a](b) {{DATE(x)}}").await;
    let card = &message["attachments"][0]["content"];
    assert_eq!(
        (&message["type"], &card["type"]),
        (&json!("message"), &json!("AdaptiveCard"))
    );
    let runs = Vec::from_iter(
        card["body"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["inlines"][0]),
    );
    assert!(
        runs.len() == 3 && runs.iter().all(|it| it["type"] == "TextRun"),
        "{card}"
    );
    let line = runs[2]["text"].as_str().unwrap();
    assert_eq!(
        line.replace('\u{200b}', ""),
        "<at>all</at> [a](b) {{DATE(x)}}"
    );
    assert!(!line.contains("<at>") && !line.contains("{{"));
    assert!(
        card["actions"][0]["url"]
            .as_str()
            .unwrap()
            .ends_with("&line=1")
    );
}

#[tokio::test]
async fn a_chat_gets_one_message_a_second() {
    let mut receiver = Receiver::start().await;
    let began = tokio::time::Instant::now();
    let webhook = Webhook::new(&receiver.url).unwrap().format(Format::Slack);
    for _ in 0..3 {
        webhook.send(&Alert::test(Utc::now())).await.unwrap();
    }
    assert!(receiver.take_all()[2].at - began >= Duration::from_secs(2));
}
