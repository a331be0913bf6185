//! Asks before a change, and makes it once.
//!
//! Looking at the file is inside the step, and the question is made from the step's outcome alone.
//! So a round that is sent again replays the same question and finds the write recorded, although
//! the file has changed by then. The attempt after an approval looks again, and writes only if it
//! comes to the very change that was shown.

use parking_lot::Mutex;
use rondo_mcp::{Context, Result, Server, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plan::Change;
use crate::{FileServer, Writing, call::Call, output::Text};

/// A file that changes under this many questions in a row will not hold still.
const MOST_QUESTIONS: usize = 4;
const LARGEST_QUESTION: usize = 1 << 20;

const VIEW: &str = "ui://files/review";

/// Keeps two calls from both building on the same old content.
#[derive(Default)]
struct OneWriter {
    turn: Mutex<()>,
}

#[derive(Deserialize, JsonSchema)]
struct Approval {
    /// Make this change
    #[schemars(title = "Approve")]
    approve: bool,
}

#[derive(Serialize, Deserialize)]
enum Attempt {
    Done(Text),
    NeedsApproval { message: String, fingerprint: String },
}

pub(super) fn prepare(server: Server) -> Server {
    // The journal keeps each question, and JSON's escapes make it longer.
    let room = 2 * MOST_QUESTIONS * LARGEST_QUESTION;
    let script = concat!("<script type=\"module\">\n", include_str!("../../web/review.js"));
    let page = include_str!("../../web/review.html")
        .replace(r#"<script type="module" src="review.js">"#, script);
    let view = View::new(VIEW, "review", page).description("Shows a change for approval");
    server.view(view).state(OneWriter::default()).limits(|limits| limits.state_bytes = room)
}

pub(super) async fn make(cx: Context, change: Change) -> Result<Text> {
    let (call, change) = (Call::of(&cx).await?, std::sync::Arc::new(change));
    let (mut approved, mut asked) = (None, 0);
    loop {
        let (call, change) = (call.clone(), change.clone());
        let work = cx.blocking(move |_| attempt(&call, &change, approved));
        let (message, fingerprint) = match cx.step("write", |_| work).await? {
            Attempt::Done(report) => return Ok(report),
            Attempt::NeedsApproval { message, fingerprint } => (message, fingerprint),
        };
        if asked == MOST_QUESTIONS {
            return Err("Nothing was changed: the file changed again after each approval".into());
        }
        match cx.ask("approve", message).view(VIEW).await {
            Ok(Approval { approve: true }) => (approved, asked) = (Some(fingerprint), asked + 1),
            _ => return Err("Nothing was changed: the user did not approve".into()),
        }
    }
}

fn attempt(call: &Call, change: &Change, approved: Option<String>) -> Result<Attempt> {
    let asks = call.cx.state::<FileServer>().writing == Writing::Ask;
    let writer = call.cx.state::<OneWriter>();
    let _alone = writer.turn.lock();
    // Another program may write between our look and our rename.
    for _ in 0..MOST_QUESTIONS {
        let plan = change.plan(call)?;
        if asks && (plan.touches_content() || approved.is_some()) {
            let fingerprint = plan.fingerprint()?;
            if approved.as_ref() != Some(&fingerprint) {
                let again = approved.map_or("", |_| "It has changed since you were asked. ");
                return question(call, format!("{again}{}", plan.question()), fingerprint);
            }
        }
        if plan.apply()? {
            return Ok(Attempt::Done(change.report(&plan, call.result_bytes)));
        }
    }
    Err("Nothing was changed: another program keeps writing the file".into())
}

fn question(call: &Call, message: String, fingerprint: String) -> Result<Attempt> {
    let obstacle = if !call.cx.client_capabilities().forms() {
        "this client cannot show the user a form".into()
    } else if message.len() > LARGEST_QUESTION {
        format!("its diff is over the limit of {LARGEST_QUESTION} bytes: make smaller edits")
    } else {
        return Ok(Attempt::NeedsApproval { message, fingerprint });
    };
    Err(format!(
        "Nothing was changed: the user must approve this change, but {obstacle}. \
         With `--write=always`, the server writes without asking"
    )
    .into())
}
