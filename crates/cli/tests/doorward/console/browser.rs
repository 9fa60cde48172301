//! The console in headless Chromium.

use super::*;

#[test]
fn an_approver_lets_a_waiting_agent_go_on() {
    let site = Site::new(POLICY);
    let (server, agent) = site.serve_agents(&["helpdesk"]);
    let approver = site.key(APPROVER, "--admin --group finance");
    let variables = [("URL", &*server.url), ("AGENT_KEY", &agent.key), ("APPROVER_KEY", &approver)];
    assert_eq!(python("browser", "console.py", &variables).trim(), "allow");
    let decided = |event: &serde_json::Value| event["type"] == "approval_decided";
    let vote = site.events().into_iter().rfind(decided).unwrap();
    assert_eq!(
        [&vote["detail"]["by"], &vote["payload"]["reason"]],
        [APPROVER, "The parcel was lost."]
    );
}
