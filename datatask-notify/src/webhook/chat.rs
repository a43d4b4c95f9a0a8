//! An alert as a chat's message, in which names and log lines stay text and mention nobody.

use datatask_core::alert::{Alert, AlertKind};
use serde_json::{Value, json};

const MAX_CHARS: usize = 1990;

/// It cannot be seen, and keeps the characters beside it from being read as one word.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// With `mrkdwn` off, only what is in angle brackets has a meaning.
pub(super) fn slack(alert: &Alert) -> Value {
    let link = alert.url().map(|url| format!("\n<{}>", escape(url)));
    let link = link
        .filter(|it| it.len() < MAX_CHARS / 2)
        .unwrap_or_default();
    let mut text = escape(&defuse(&alert.message()));
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARS - link.len()) {
        // No entity is cut in two.
        let entity = text[..end]
            .rfind('&')
            .filter(|at| !text[*at..end].contains(';'));
        text.truncate(entity.unwrap_or(end));
        text.push('…');
    }
    json!({"text": text + &link, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

/// A `TextRun` is not Markdown, as a `TextBlock` is.
pub(super) fn teams(alert: &Alert) -> Value {
    let color = match alert.kind() {
        AlertKind::Recovered | AlertKind::Succeeded => "good",
        AlertKind::Approval | AlertKind::Test | AlertKind::Folded => "default",
        _ => "attention",
    };
    let line = |text: &str, spacing: &str, mut run: Value| {
        run["type"] = json!("TextRun");
        run["text"] = json!(defuse(text));
        json!({"type": "RichTextBlock", "spacing": spacing, "inlines": [run]})
    };
    let (bold, code) = (
        json!({"weight": "bolder", "color": color}),
        json!({"fontType": "monospace", "size": "small"}),
    );
    let mut body = vec![line(alert.title(), "none", bold)];
    body.extend(
        alert
            .details()
            .iter()
            .map(|it| line(it, "small", json!({}))),
    );
    for (index, text) in alert.log().iter().enumerate() {
        let spacing = if index == 0 { "medium" } else { "none" };
        body.push(line(text, spacing, code.clone()));
    }
    let open = |url| json!({"type": "Action.OpenUrl", "title": "Open", "url": url});
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": body,
        "actions": Vec::from_iter(alert.url().map(open)),
    });
    let attachment =
        json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}

/// Breaks `@channel`, the `<at>` of Teams, and the `{{DATE()}}` of a card.
fn defuse(text: &str) -> String {
    text.replace('@', &format!("@{ZERO_WIDTH_SPACE}"))
        .replace("<at", &format!("<{ZERO_WIDTH_SPACE}at"))
        .replace("{{", &format!("{{{ZERO_WIDTH_SPACE}{{{ZERO_WIDTH_SPACE}"))
}
