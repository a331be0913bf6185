//! Resources and resource templates.

use std::{future::ready, sync::Arc};

use rondo_wire::{
    JsonObject, RpcError, UriTemplate,
    model::{Annotations, CacheHint, ResourceInfo, VIEW_MIME_TYPE, VIEW_SCHEME},
    names::has_scheme,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    completion,
    entry::{Common, Entry, target},
    lists::{Lister, Listing},
    shelf::Item,
};
use crate::{Context, NoArgs, Reply, ResourceOutput, Result, derive, reply::Body};

/// Something that a client can read by its URI, or a family of them under an RFC 6570 template.
#[derive(Clone)]
#[must_use = "a resource does nothing until it is added to a server"]
pub struct Resource {
    info: ResourceInfo,
    common: Common,
    template: Option<Arc<UriTemplate>>,
    conversions: Vec<(String, Conversion)>,
    cache: CacheHint,
    pub(super) lister: Option<Lister>,
}

/// How the text of a variable becomes its argument, where the schema alone would not do it.
#[derive(Clone, Copy)]
enum Conversion {
    /// A URI may pad a number with zeros, as JSON may not.
    Integer,
    /// An exploded variable such as `{/path*}` can be taken whole, as a string.
    Join(char),
}

described!(Resource);
completed!(Resource);

impl Resource {
    /// A resource or, if `uri` has variables, a template. The variables are the fields of `A`.
    ///
    /// A fixed URI wins over a template, and an earlier template over a later one.
    pub fn new<A, F>(
        uri: impl Into<String>,
        name: impl Into<String>,
        handler: impl Fn(Context, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output: ResourceOutput> + Send + 'static,
    {
        let common = Common::new(derive::input::<A>(), handler, ResourceOutput::into_reply);
        let (template, conversions, cache, lister) = Default::default();
        Self { info: ResourceInfo::new(uri, name), common, template, conversions, cache, lister }
    }

    /// A resource whose contents never change.
    pub fn fixed<T>(uri: impl Into<String>, name: impl Into<String>, contents: T) -> Self
    where
        T: ResourceOutput + Clone + Send + Sync + 'static,
    {
        Self::new(uri, name, move |_, NoArgs {}| ready(contents.clone()))
    }

    /// The type of its contents, unless the handler names another.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.info.mime_type = Some(mime_type.into());
        self
    }

    /// Hints on how to use it.
    pub fn annotations(mut self, annotations: Annotations) -> Self {
        self.info.annotations = Some(annotations);
        self
    }

    /// How long clients may keep its contents. The default is not at all.
    pub fn cache(mut self, hint: CacheHint) -> Self {
        self.cache = hint;
        self
    }

    /// Puts a template's resources in `resources/list`, a page at a time and in a steady order.
    pub fn list<F>(mut self, list: impl Fn(Context, Listing) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<ResourceInfo>>> + Send + 'static,
    {
        self.lister = Some(Arc::new(move |cx, listing| Box::pin(list(cx, listing))));
        self
    }

    /// The arguments that `uri` gives, if it is this resource's.
    fn arguments(&self, uri: &str) -> Option<JsonObject> {
        let mut values = self.template.as_ref()?.matches(uri)?;
        for (name, conversion) in &self.conversions {
            let Some(value) = values.get_mut(name) else { continue };
            match (conversion, &*value) {
                (Conversion::Integer, Value::String(text))
                    if let Ok(number) = text.parse::<u64>() =>
                {
                    *value = number.into();
                }
                (Conversion::Join(separator), Value::Array(items)) => {
                    let items: Vec<_> = items.iter().filter_map(Value::as_str).collect();
                    *value = items.join(&separator.to_string()).into();
                }
                _ => {}
            }
        }
        Some(values)
    }

    /// Whether any match fits the schema: it asks only for strings, and needs none that a URI can
    /// leave out.
    fn always_fits(&self) -> bool {
        let has_only = |schema: &Value, keywords: &[&str]| {
            schema.as_object().is_some_and(|all| all.keys().all(|key| keywords.contains(&&**key)))
        };
        has_only(self.common.rules.schema.as_value(), &["type", "properties", "required"])
            && self.common.properties().all(|(name, property)| {
                let is_always_given = self.info.uri.contains(&format!("{{{name}}}"));
                property["type"] == "string"
                    && has_only(property, &["type", "description"])
                    && (is_always_given || !self.common.is_required(name))
            })
    }

    /// Fills in what the handler left to us.
    fn finish(&self, uri: &str, mut reply: Reply) -> Result<Reply> {
        let Body::Read(read) = &mut reply.body else { return Ok(reply) };
        if read.contents.is_empty() {
            return Err(RpcError::resource_not_found(uri).into());
        }
        for contents in &mut read.contents {
            if contents.uri.is_empty() {
                uri.clone_into(&mut contents.uri);
            }
            let plain =
                if contents.text.is_some() { "text/plain" } else { "application/octet-stream" };
            contents
                .mime_type
                .get_or_insert_with(|| self.info.mime_type.as_deref().unwrap_or(plain).into());
        }
        let hint = reply.cache.unwrap_or(self.cache);
        let selective = self.common.visibility.is_some() || !self.common.scopes.is_empty();
        Ok(reply.with_cache(if selective { CacheHint::private(hint.ttl()) } else { hint }))
    }
}

impl Entry for Resource {
    const NOUN: &str = "resource";

    fn key(&self) -> &str {
        &self.info.uri
    }

    fn common(&self) -> &Common {
        &self.common
    }

    fn prefix(&self) -> Option<&str> {
        self.template.as_deref().map(UriTemplate::prefix)
    }

    fn describe(&self) -> Value {
        let mut entry = json!(self.info);
        if let Value::Object(members) = &mut entry
            && self.info.uri.contains('{')
            && let Some(template) = members.shift_remove("uri")
        {
            members.shift_insert(0, "uriTemplate".into(), template);
        }
        entry
    }

    fn prepare(&mut self) -> Result<(), String> {
        if !has_scheme(&self.info.uri) {
            return Err("a URI starts with a scheme, as in `notes://today`".into());
        }
        if self.info.uri.starts_with(VIEW_SCHEME) {
            self.info.mime_type.get_or_insert_with(|| VIEW_MIME_TYPE.into());
        }
        let template = UriTemplate::parse(&self.info.uri).map_err(|error| error.to_string())?;
        self.common.check_schema(true)?;
        let variables: Vec<_> = template.variables().map(String::from).collect();
        if let Some((name, _)) =
            self.common.properties().find(|(name, _)| !variables.contains(name))
        {
            return Err(format!(
                "its argument `{name}` is not a variable of the URI: write `{{{name}}}` there"
            ));
        }
        if self.lister.is_some() && variables.is_empty() {
            return Err("only a template lists resources".into());
        }
        let conversions = self.common.properties().filter_map(|(name, property)| {
            let conversion = match property["type"].as_str()? {
                "integer" => Conversion::Integer,
                "string" => Conversion::Join(template.separator(name)?),
                _ => return None,
            };
            Some((name.clone(), conversion))
        });
        self.conversions = conversions.collect();
        self.common.rules.primitive |= self.always_fits();
        self.template = Some(Arc::new(template));
        completion::prepare(&mut self.common, &variables)
    }
}

/// The entries that have this URI, in the order in which they are tried, whoever may see them.
fn matching<'a>(
    cx: &'a Context,
    uri: &'a str,
) -> impl Iterator<Item = (Arc<Item<Resource>>, JsonObject)> + 'a {
    let shelves = &cx.catalog().0;
    let templates = std::iter::once_with(|| shelves.templates.prefixing(uri));
    let templates =
        templates.flatten().filter_map(|item| item.arguments(uri).map(|values| (item, values)));
    shelves.resources.get(uri).map(|item| (item, JsonObject::new())).into_iter().chain(templates)
}

/// Whether a URI belongs only to entries that this caller may not see.
pub(crate) fn is_hidden(cx: &Context, uri: &str) -> bool {
    let mut entries = matching(cx, uri).peekable();
    entries.peek().is_some() && entries.all(|(entry, _)| !entry.common.is_visible(cx))
}

/// The entry that this caller reads under a URI, and its arguments.
fn find(cx: &Context, uri: &str) -> Option<(Arc<Item<Resource>>, JsonObject)> {
    matching(cx, uri).find(|(entry, _)| entry.common.is_visible(cx))
}

/// Whether this caller reads a view under a URI.
pub(crate) fn is_view(cx: &Context, uri: &str) -> bool {
    find(cx, uri).is_some_and(|(entry, _)| entry.info.mime_type.as_deref() == Some(VIEW_MIME_TYPE))
}

/// Whoever may not read a resource may not learn when it changes either.
pub(crate) fn check_watch(cx: &Context, uri: &str) -> Result<(), RpcError> {
    find(cx, uri).map_or(Ok(()), |(entry, _)| cx.check_scopes(&entry.common.scopes))
}

pub(crate) async fn read_resource(cx: &Context) -> Result<Reply> {
    let uri = target(cx)?;
    let (resource, arguments) = find(cx, &uri).ok_or_else(|| RpcError::resource_not_found(&uri))?;
    let arguments = serde_json::to_string(&arguments)?;
    let work = resource.common.start(cx, &arguments).map_err(|problem| {
        let missing = RpcError::resource_not_found(&uri);
        RpcError { message: format!("{}: {problem}", missing.message), ..missing }
    })?;
    resource.finish(&uri, work.await?)
}
