//! What each call does and must get. All of it follows from the call's number.

use std::hash::{DefaultHasher, Hash, Hasher};

use rondo_mcp::{Value, json};

use crate::wire::{code, legacy, modern, notification, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Plain,
    WithProgress,
    Panics,
    Answered,
    /// Its reply is large, and is read late.
    ReadSlowly,
    /// It never ends by itself, and is given up after its progress.
    GivenUp,
    /// It is given up as soon as it is sent, which races its reply.
    Raced,
    /// Its question gets no answer.
    Abandoned,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) number: usize,
    pub(super) kind: Kind,
    pub(super) is_modern: bool,
}

impl Call {
    pub(super) fn numbered(number: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        number.hash(&mut hasher);
        let kind = match hasher.finish() / 2 % 100 {
            _ if number.is_multiple_of(100) => Kind::ReadSlowly,
            0..50 => Kind::Plain,
            50..70 => Kind::WithProgress,
            70..80 => Kind::Answered,
            80..85 => Kind::Panics,
            85..90 => Kind::GivenUp,
            90..95 => Kind::Raced,
            _ => Kind::Abandoned,
        };
        Self { number, kind, is_modern: hasher.finish().is_multiple_of(2) }
    }

    /// The call whose tag a progress report or a question has.
    pub(super) fn tagged_in(message: &Value) -> Self {
        Self::numbered(message["params"]["message"].as_str().unwrap().parse().unwrap())
    }

    /// Now and then it is more than the server queues for a reader before it holds calls back.
    fn padding(self) -> usize {
        match self.kind {
            Kind::ReadSlowly if self.number.is_multiple_of(100_000) => 5 << 20,
            Kind::ReadSlowly => 70 << 10,
            _ => 0,
        }
    }

    pub(super) fn request(self, id: usize) -> Value {
        let mut arguments = json!({ "tag": self.number.to_string() });
        let tool = match self.kind {
            Kind::Plain | Kind::ReadSlowly => {
                arguments["padding"] = self.padding().into();
                "echo"
            }
            Kind::WithProgress | Kind::Raced => "pause",
            Kind::Panics => "explode",
            Kind::Answered | Kind::Abandoned => "confirm",
            Kind::GivenUp => "hold",
        };
        let params =
            json!({ "name": tool, "arguments": arguments, "_meta": { "progressToken": id } });
        if self.is_modern {
            modern(id, "tools/call", params)
        } else {
            legacy(id, "tools/call", params)
        }
    }

    /// The next round, if `reply` ends one with a question.
    pub(super) fn retry(self, id: usize, reply: &Value) -> Option<Value> {
        let question = reply["result"]["inputRequests"].get("confirm")?;
        assert_eq!(Self::tagged_in(question).number, self.number);
        let mut request = self.request(id);
        request["params"]["requestState"] = reply["result"]["requestState"].clone();
        request["params"]["inputResponses"] = json!({ "confirm": self.answer() });
        Some(request)
    }

    pub(super) fn response_to(self, question: &Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": question["id"], "result": self.answer() })
    }

    fn answer(self) -> Value {
        json!({ "action": "accept", "content": { "tag": self.number.to_string() } })
    }

    pub(super) fn check(self, reply: &Value) {
        let tag = self.number.to_string();
        match self.kind {
            Kind::Panics => assert_eq!(code(reply), -32603),
            Kind::Answered => assert_eq!(text(reply), tag.repeat(2)),
            Kind::GivenUp | Kind::Abandoned => panic!("{self:?} got {reply}"),
            _ => assert!(text(reply) == tag + &" ".repeat(self.padding()), "{self:?}"),
        }
    }
}

pub(super) fn cancellation(id: usize) -> Value {
    notification("notifications/cancelled", json!({ "requestId": id }))
}
