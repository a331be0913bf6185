//! What is written inside the attribute.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Expr, Ident, LitStr, Token, parse::ParseStream};

use crate::expand::Kind;

/// How an option is written, and so how its builder method is called.
#[derive(Clone, Copy)]
enum Shape {
    /// `option = value`
    Value,
    /// `option`, or `option = false`
    Hint,
    /// `option`
    Switch,
}

const ALL: &[Kind] = &[Kind::Tool, Kind::Prompt, Kind::Resource];

const OPTIONS: &[(&str, Shape, &[Kind])] = &[
    ("name", Shape::Value, ALL),
    ("title", Shape::Value, ALL),
    ("description", Shape::Value, ALL),
    ("icon", Shape::Value, ALL),
    ("visible", Shape::Value, ALL),
    ("scope", Shape::Value, ALL),
    ("resumable", Shape::Switch, ALL),
    ("requires_tasks", Shape::Switch, &[Kind::Tool]),
    ("read_only", Shape::Hint, &[Kind::Tool]),
    ("destructive", Shape::Hint, &[Kind::Tool]),
    ("idempotent", Shape::Hint, &[Kind::Tool]),
    ("open_world", Shape::Hint, &[Kind::Tool]),
    ("view", Shape::Value, &[Kind::Tool]),
    ("app_only", Shape::Switch, &[Kind::Tool]),
    ("mime_type", Shape::Value, &[Kind::Resource]),
    ("cache", Shape::Value, &[Kind::Resource]),
    ("list", Shape::Value, &[Kind::Resource]),
];

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) uri: Option<LitStr>,
    pub(crate) name: Option<TokenStream>,
    /// Calls of builder methods, each with its leading dot.
    pub(crate) calls: Vec<TokenStream>,
}

impl Options {
    pub(crate) fn parse(kind: Kind, input: ParseStream<'_>) -> syn::Result<Self> {
        let mut options = Self::default();
        if kind == Kind::Resource {
            let missing =
                input.error("a resource starts with its URI: #[resource(\"notes://{id}\")]");
            options.uri = Some(input.parse().map_err(|_| missing)?);
            separator(input)?;
        }
        while !input.is_empty() {
            options.parse_one(kind, input)?;
            separator(input)?;
        }
        Ok(options)
    }

    fn parse_one(&mut self, kind: Kind, input: ParseStream<'_>) -> syn::Result<()> {
        let key: Ident = input.parse()?;
        let value =
            input.parse::<Option<Token![=]>>()?.map(|_| input.parse::<Expr>()).transpose()?;
        let known = OPTIONS.iter().filter(|(_, _, kinds)| kinds.contains(&kind));
        let Some((_, shape, _)) = known.clone().find(|(name, ..)| key == name) else {
            let names: Vec<_> = known.map(|(name, ..)| *name).collect();
            return Err(Error::new(
                key.span(),
                format!("unknown option `{key}`; use one of: {}", names.join(", ")),
            ));
        };
        match (shape, value) {
            (Shape::Value, Some(value)) if key == "name" => {
                self.name = Some(value.into_token_stream())
            }
            (Shape::Value | Shape::Hint, Some(value)) => self.calls.push(quote!(.#key(#value))),
            (Shape::Hint, None) => self.calls.push(quote!(.#key(true))),
            (Shape::Switch, None) => self.calls.push(quote!(.#key())),
            (Shape::Value, None) => {
                return Err(Error::new(key.span(), format!("write `{key} = ...`")));
            }
            (Shape::Switch, Some(_)) => {
                return Err(Error::new(key.span(), format!("write `{key}` with no value")));
            }
        }
        Ok(())
    }
}

fn separator(input: ParseStream<'_>) -> syn::Result<()> {
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(())
}
