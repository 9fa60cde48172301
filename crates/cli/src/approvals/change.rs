//! A change that waits for a second person, as its approver reads it.

use doorward_audit::visible;
use doorward_gate::{ApprovalStatus, ApprovalView, ChangeDetails, ComparedLine};
use uuid::Uuid;

/// With `whole`, also the difference and the replay.
pub(super) fn print(id: Uuid, details: ChangeDetails, whole: bool) -> std::io::Result<()> {
    say!("  {}", details.summary)?;
    details.notes.iter().try_for_each(|note| say!("  Note: {note}"))?;
    if details.differences.is_empty() {
        return Ok(());
    }
    if !whole {
        return say!("  `doorward approvals {id}` shows the difference.");
    }
    for difference in &details.differences {
        say!()?;
        say!("  {}", difference.name)?;
        for passage in &difference.passages {
            say!("  @@ {}", passage.within.join(" > "))?;
            passage.lines.iter().try_for_each(print_line)?;
        }
    }
    say!()?;
    if let Some(replay) = details.replay {
        crate::policy::replay::print(&replay.read()?)?;
        say!()?;
    }
    Ok(())
}

/// What a decision has done.
pub(super) fn conclude(approval: &ApprovalView) -> std::io::Result<()> {
    match approval.status {
        ApprovalStatus::Pending => say!("Your approval is recorded. The change needs more."),
        ApprovalStatus::Approved => say!(
            "Approved. The change is made when {} sends the same request again.",
            approval.person
        ),
        status => say!("The change's approval is {}.", status.as_str()),
    }
}

/// The changed words are underlined on a line of their own, which survives a pipe or a CI log.
fn print_line(line: &ComparedLine) -> std::io::Result<()> {
    say!("  {:>5} {} {}", line.number, line.sign, line.text)?;
    if line.marked.is_empty() {
        return Ok(());
    }
    let under = |(is_marked, piece)| {
        if is_marked { "^" } else { " " }.repeat(visible(piece).chars().count())
    };
    say!("{:10}{}", "", line.pieces().into_iter().map(under).collect::<String>().trim_end())
}
