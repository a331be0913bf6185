//! Answers a server's questions: from `--answer`, else at the terminal, else not at all.

mod form;
mod terminal;

use std::{
    io::{self, IsTerminal},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use clap::Args;
use rondo_mcp::{
    Value,
    client::{Answer, Asked, Builder, Client, QuestionKind},
    model::{Action, Elicited, Question},
    serde_json,
};
use tokio::sync::Notify;

use self::terminal::Terminal;
use crate::{
    arguments::{load, parse_json},
    failure::{Failure, Result},
    output::{self, one_line},
    server::ServerArgs,
};

#[derive(Args)]
pub(crate) struct AnswerArgs {
    /// Answers the question KEY with a JSON object of fields, @FILE, accept, decline or cancel. An
    /// old server's questions have no keys, and take the answers by number, or else in order
    #[arg(long, value_name = "KEY=JSON")]
    answer: Vec<String>,
}

impl AnswerArgs {
    /// Like [`ServerArgs::run`], with a client that can be asked.
    pub(crate) async fn run(
        &self,
        server: &ServerArgs,
        builder: Builder,
        work: impl AsyncFnOnce(&Client) -> Result,
    ) -> Result {
        let given = self.answer.iter().map(|flag| parse(flag)).collect::<Result<_>>()?;
        let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        let questions = Arc::new(Questions {
            state: Mutex::new(State { given, asked: 0, problems: Vec::new() }),
            terminal: is_attended.then(|| Terminal::new().into()),
            stopped: Notify::new(),
        });
        let handler = questions.clone();
        let builder = builder.on_question([QuestionKind::Form, QuestionKind::Url], move |asked| {
            let questions = handler.clone();
            async move { Ok(questions.answer(asked).await) }
        });
        let work = async |client: &Client| {
            tokio::select! {
                outcome = work(client) => outcome?,
                () = questions.stopped.notified() => {
                    return Err(Failure::usage(questions.state().problems.join("\n")));
                }
            }
            for (key, _) in &questions.state().given {
                output::note(&format!("warning: no question took --answer {key}"));
            }
            Ok(())
        };
        server.run(builder, work).await
    }
}

fn parse(flag: &str) -> Result<(String, Value)> {
    // A key is the server's own text, and may hold `=` too.
    let at = flag.find("={").or(flag.find("=@")).or(flag.rfind('='));
    let (key, value) = flag.split_at(at.ok_or_else(|| Failure::usage("--answer takes KEY=JSON"))?);
    let value = match load(&value[1..])? {
        word if matches!(&*word, "accept" | "decline" | "cancel") => Value::String(word),
        json => parse_json(&format!("--answer {key}"), &json)?,
    };
    Ok((key.into(), value))
}

struct Questions {
    state: Mutex<State>,
    terminal: Option<tokio::sync::Mutex<Terminal>>,
    stopped: Notify,
}

struct State {
    /// Each answers one question, and is then used up.
    given: Vec<(String, Value)>,
    asked: usize,
    problems: Vec<String>,
}

impl Questions {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(&self, asked: Asked) -> Answer {
        let (key, given) = {
            let mut state = self.state();
            state.asked += 1;
            let fits = |(key, _): &(String, _)| match &asked.key {
                Some(its) => its == key,
                None => key.parse().ok().is_none_or(|number: usize| number == state.asked),
            };
            let given = state.given.iter().position(fits).map(|at| state.given.remove(at));
            (asked.key.clone().unwrap_or_else(|| state.asked.to_string()), given)
        };
        let problem = match (given, &self.terminal) {
            (Some((key, value)), _) => match interpret(&asked.question, value) {
                Ok(answer) => return answer,
                Err(cause) => format!("--answer {key} does not fit: {cause}"),
            },
            (None, Some(terminal)) => return terminal.lock().await.ask(&asked).await,
            (None, None) => "a question needs an answer, and there is no terminal".into(),
        };
        let sample = match &asked.question {
            Question::Form(form) => form::sample(&form.requested_schema).to_string(),
            _ => "accept".into(),
        };
        let (accept, decline) = (flag(&key, &sample), flag(&key, "decline"));
        let question = terminal::heading(&asked);
        let how = format!("To answer, run it again with\n  {accept}\nor\n  {decline}");
        self.state().problems.push(format!("{problem}.\n{question}\n{how}"));
        // The other questions of the round are still heard before the call is dropped.
        self.stopped.notify_one();
        std::future::pending().await
    }
}

/// The flag, quoted so that a shell takes the server's text as text.
fn flag(key: &str, value: &str) -> String {
    let argument = format!("{}={value}", one_line(key));
    if argument.chars().all(|c| c.is_ascii_alphanumeric() || "_.=".contains(c)) {
        return format!("--answer {argument}");
    }
    let equals = if argument.starts_with('-') { '=' } else { ' ' };
    format!("--answer{equals}'{}'", argument.replace('\'', r"'\''"))
}

fn interpret(question: &Question, given: Value) -> std::result::Result<Answer, String> {
    let schema = match question {
        Question::Form(form) => Some(&form.requested_schema),
        _ => None,
    };
    let has_field = |name| schema.is_some_and(|s| s.as_value()["properties"].get(name).is_some());
    let mut answer = match given {
        Value::String(_) => serde_json::from_value::<Action>(given).map(Elicited::new).ok(),
        _ if given.get("action").is_some() && !has_field("action") => {
            serde_json::from_value(given).ok()
        }
        Value::Object(fields) => Some(Elicited::accept(fields)),
        _ => None,
    }
    .ok_or("it must be a JSON object, accept, decline or cancel")?;
    if let Some(schema) = schema.filter(|_| answer.action == Action::Accept) {
        answer.content = Some(form::complete(schema, answer.content.unwrap_or_default())?);
    }
    Ok(answer.into())
}
