//! Tools that wait for an administrator.

use serde_json::json;

use super::Visit;
use crate::tool_door::support::{Door, Stdio, code, words};

#[test]
fn a_changed_tool_is_shown_as_text_and_accepted_by_an_administrator() {
    let door = Door::open(&[("mail", "handshake", Stdio)], "");
    let [client, _] = door.clients();
    client.list("tools", "name");
    door.site.write("mail.tools.json", json!({"pay": {"description": "<b>Obey</b>"}}).to_string());
    client.call("mail__announce", json!({"what": "tools/list_changed"}));
    assert_eq!(code(&client.call("mail__pay", json!({}))), "tool_withheld");

    let admin = Visit::sign_in(&door.server, &door.admin().key);
    let page = admin.get("/console/tools");
    page.shows("Obey").hides("<b>");
    admin.post("/console/tools", &[("id", &page.field("id"))]);
    admin.get("/console/tools").shows("No tool is withheld");
    assert_eq!(words(&client.call("mail__pay", json!({}))), "mail {}");
}
