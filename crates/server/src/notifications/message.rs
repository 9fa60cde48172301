//! The words of a notification. They leave for a third party, so the arguments stay in the console.

use doorward_gate::{AlertBatch, ApprovalNews, ApprovalStatus, News};
use doorward_policy::Topic;
use doorward_value::{Value, json};

/// Slack refuses a longer section.
const MAX_SLACK_CHARACTERS: usize = 2900;

pub(super) fn webhook(news: &News, console: &str) -> Value {
    let url = link(news, console);
    match news {
        News::Approval(news) => {
            let ApprovalNews {
                id, status, person, agent, kind, tool, run, reasons, expires, ..
            } = news;
            let mut data = json!({
                "id": id, "person": person, "agent": agent, "kind": kind, "tool": tool, "run": run,
                "reasons": reasons, "expires": expires, "url": url,
            });
            let mut name = "approval.requested";
            if *status != ApprovalStatus::Pending {
                (name, data["status"]) = ("approval.decided", json!(status));
            }
            json!({"type": name, "timestamp": news.time, "data": data})
        }
        News::Alerts(AlertBatch { topic, since, count, lines, .. }) => json!({
            "type": format!("alert.{}", json!(topic).as_str().unwrap_or_default()),
            "timestamp": since,
            "data": {"count": count, "lines": lines, "url": url},
        }),
    }
}

pub(super) fn slack(news: &News, console: &str) -> Value {
    let text = match news {
        News::Approval(news) => of_approval(news),
        News::Alerts(batch) => of_alerts(batch),
    };
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain: String = text.chars().take(MAX_SLACK_CHARACTERS).collect();
    let review = format!("<{}|Review it in Doorward>", link(news, console));
    // Plain text, so that a name which an agent chose cannot format, mention or link.
    json!({
        "text": format!("{escaped} {review}"),
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": plain, "emoji": false}},
            {"type": "section", "text": {"type": "mrkdwn", "text": review}},
        ],
    })
}

fn of_approval(news: &ApprovalNews) -> String {
    let ApprovalNews { status, person, agent, tool, .. } = news;
    let (who, what) = match news.run {
        Some(_) => (format!("{agent}, working for {person},"), format!("call {tool}")),
        None => (person.clone(), tool.replace('_', " ")),
    };
    match status {
        ApprovalStatus::Pending => format!("{who} asks to {what}. {}", news.reasons.join(" ")),
        status => format!("{who} asked to {what}: {}.", status.as_str()),
    }
}

fn of_alerts(batch: &AlertBatch) -> String {
    let lines = batch.lines.iter().map(|line| match line.count {
        1 => line.text.clone(),
        count => format!("{} ({count} times)", line.text),
    });
    let rest = batch.count - batch.lines.iter().map(|line| line.count).sum::<u64>();
    lines.chain((rest > 0).then(|| format!("And {rest} more."))).collect::<Vec<_>>().join("\n")
}

fn link(news: &News, console: &str) -> String {
    let page = match news {
        News::Approval(news) => return format!("{console}/console/approvals/{}", news.id),
        News::Alerts(batch) => match batch.topic {
            Topic::Denials => "/calls?verdict=deny",
            Topic::Suspensions => "/agents",
            Topic::Policies => "/policy",
            Topic::Receipts => "/mandates",
            Topic::Holds | Topic::Decisions | Topic::Limits | Topic::Damage => "",
        },
    };
    format!("{console}/console{page}")
}
