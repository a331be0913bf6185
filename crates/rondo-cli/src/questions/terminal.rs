//! Asks a person, a line at a time. The terminal's modes are never changed, so a question can be
//! withdrawn or interrupted at any point.

use rondo_mcp::{
    JsonObject, Value,
    client::{Answer, Asked},
    model::Question,
};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::form::{self, Field, plain};
use crate::{
    output::{self, note, one_line},
    progress,
};

pub(super) struct Terminal(Lines<BufReader<Stdin>>);

/// Who asks what. Later lines are marked, so that they cannot pass for the command's own.
pub(super) fn heading(asked: &Asked) -> String {
    let (message, url) = match &asked.question {
        Question::Form(form) => (form.message.as_str(), String::new()),
        Question::Url(page) => (page.message.as_str(), format!("\n  {}", one_line(&page.url))),
        _ => ("", String::new()),
    };
    let message = message.lines().collect::<Vec<_>>().join("\n  | ");
    format!("{} asks: {message}{url}", one_line(asked.server.name()))
}

impl Terminal {
    pub(super) fn new() -> Self {
        Self(BufReader::new(tokio::io::stdin()).lines())
    }

    /// The end of the input, Ctrl-D, dismisses the question.
    pub(super) async fn ask(&mut self, asked: &Asked) -> Answer {
        let _pause = progress::pause();
        note(&heading(asked));
        self.converse(&asked.question).await.unwrap_or_else(Answer::cancel)
    }

    async fn converse(&mut self, question: &Question) -> Option<Answer> {
        let Question::Form(form) = question else {
            let agrees = self.confirm("Open this page in your browser to go on. Agree?").await?;
            return Some(if agrees { Answer::accept(Value::Null) } else { Answer::decline() });
        };
        loop {
            let mut values = JsonObject::new();
            for field in form::fields(&form.requested_schema) {
                values.extend(self.fill(&field).await?.map(|value| (field.name.into(), value)));
            }
            let choices = if values.is_empty() { "[y]es, [n]o" } else { "[y]es, [n]o, [e]dit" };
            match self
                .choose(&format!("Send this answer? {choices}:"), &["yes", "no", "edit"])
                .await?
            {
                "yes" => return Some(Answer::accept(values.into())),
                "no" => return Some(Answer::decline()),
                _ => {}
            }
        }
    }

    /// The value of one field, which is `None` if it may be and is left out.
    async fn fill(&mut self, field: &Field<'_>) -> Option<Option<Value>> {
        if let Some(description) = field.schema["description"].as_str() {
            note(&format!("  {}", one_line(description)));
        }
        for (number, (_, title)) in (1..).zip(&field.choices) {
            let mark = if field.is_numbered() { format!("{number})") } else { "-".into() };
            note(&format!("    {mark} {}", one_line(&plain(title))));
        }
        let hint = match field.schema["format"].as_str().or(field.schema["type"].as_str()) {
            Some("array") => " (several, with commas)".into(),
            Some("boolean") => " (yes/no)".into(),
            Some("string") | None => String::new(),
            Some(kind) => format!(" ({kind})"),
        };
        let default = match field.default() {
            Some(default) => format!(" [{}]", plain(default)),
            None if field.is_required => String::new(),
            None => " [skip]".into(),
        };
        let title = field.schema["title"].as_str().unwrap_or(field.name);
        loop {
            let typed = self.read(&format!("{title}{hint}{default}:")).await?;
            let problem = match (typed.is_empty(), field.default()) {
                (true, None) if field.is_required => "it is required".into(),
                (true, default) => return Some(default.cloned()),
                (false, _) => match field.read(&typed) {
                    Ok(value) => return Some(Some(value)),
                    Err(problem) => problem,
                },
            };
            note(&format!("  Not valid: {}", one_line(&problem)));
        }
    }

    async fn confirm(&mut self, question: &str) -> Option<bool> {
        Some(self.choose(&format!("{question} [y]es, [n]o:"), &["yes", "no"]).await? == "yes")
    }

    /// There is no default, so that a stray Enter agrees to nothing.
    async fn choose(&mut self, prompt: &str, words: &[&'static str]) -> Option<&'static str> {
        loop {
            let typed = self.read(prompt).await?.trim().to_lowercase();
            if let Some(word) = words.iter().find(|w| !typed.is_empty() && w.starts_with(&typed)) {
                return Some(word);
            }
        }
    }

    async fn read(&mut self, prompt: &str) -> Option<String> {
        output::prompt(&format!("  {} ", one_line(prompt)));
        let line = self.0.next_line().await.ok().flatten();
        if line.is_none() {
            note("");
        }
        line
    }
}
