//! Content blocks and the contents of resources.

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use super::ResourceInfo;
use crate::{
    Base64, JsonObject,
    encode::{self, Object},
};

/// Who speaks, or who something is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

wire_struct! {
    /// Hints on how to use a piece of content.
    #[derive(Default)]
    Annotations {}
    optional {
        /// Who it is meant for.
        audience: Vec<Role>,
        /// From 0, optional, to 1, essential.
        priority: f64,
        /// An ISO 8601 time.
        last_modified: String,
    }
}

/// One block of a tool's result or a message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(Text),
    /// A picture.
    Image(Media),
    /// A sound.
    Audio(Media),
    /// A resource that the client may read.
    ResourceLink(Box<ResourceInfo>),
    /// A resource with its contents.
    Resource(Box<Embedded>),
    /// A block of any other type, whole. `tool_use` and `tool_result` in sampling are among them.
    #[serde(untagged)]
    Other(JsonObject),
}

wire_struct! {
    /// A block of text.
    Text {
        /// The text.
        text: String,
    }
    optional {
        /// Hints on how to use it.
        annotations: Box<Annotations>,
    }
    has meta: Box<JsonObject>;
}

wire_struct! {
    /// A picture or a sound.
    Media {
        /// The bytes, in base64.
        data: String,
        /// Such as `image/png`.
        mime_type: String,
    }
    optional {
        /// Hints on how to use it.
        annotations: Box<Annotations>,
    }
    has meta: Box<JsonObject>;
}

wire_struct! {
    /// A resource inside a result or a message.
    Embedded {
        /// Its URI and contents.
        resource: ResourceContents,
    }
    optional {
        /// Hints on how to use it.
        annotations: Box<Annotations>,
    }
    has meta: Box<JsonObject>;
}

wire_struct! {
    /// What a resource holds: either `text` or `blob`.
    ResourceContents {
        /// The resource.
        uri: String,
    }
    optional {
        /// The type of the contents.
        mime_type: String,
        /// The contents, if they are text.
        text: String,
        /// The contents in base64, if they are not.
        blob: String,
    }
    has meta: JsonObject;
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text::new(text))
    }

    /// A picture, from its bytes.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Image(Media::new(Base64::Standard.encode(bytes), mime_type))
    }

    /// A sound, from its bytes.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Audio(Media::new(Base64::Standard.encode(bytes), mime_type))
    }

    /// A link to a resource.
    pub fn link(resource: ResourceInfo) -> Self {
        Self::ResourceLink(Box::new(resource))
    }

    /// A resource with its contents.
    pub fn resource(contents: ResourceContents) -> Self {
        Self::Resource(Box::new(Embedded::new(contents)))
    }

    /// Adds hints on how to use the block.
    #[must_use]
    pub fn with_annotations(mut self, annotations: Annotations) -> Self {
        match &mut self {
            Self::Text(text) => text.annotations = Some(annotations.into()),
            Self::Image(media) | Self::Audio(media) => media.annotations = Some(annotations.into()),
            Self::ResourceLink(link) => link.annotations = Some(annotations),
            Self::Resource(embedded) => embedded.annotations = Some(annotations.into()),
            Self::Other(block) => {
                block.insert("annotations".into(), serde_json::json!(annotations));
            }
        }
        self
    }

    /// The text, if this is a block of text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(&text.text),
            _ => None,
        }
    }

    /// Whether every revision has this block as it is.
    pub(crate) fn is_timeless(&self) -> bool {
        matches!(
            self,
            Self::Text(Text { annotations: None, meta: None, .. })
                | Self::Image(Media { annotations: None, meta: None, .. })
        )
    }

    /// Writes what serde would, with the faster escaper for the blocks that carry the bulk.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(Text { text, .. }) if self.is_timeless() => write_text(out, text),
            Self::Image(Media { data, mime_type, .. }) if self.is_timeless() => {
                let mut block = Object::begin(out);
                block.raw("type", "\"image\"");
                block.string("mimeType", mime_type);
                block.string("data", data);
                block.end();
            }
            _ => encode::value(out, self),
        }
    }
}

pub(crate) fn write_text(out: &mut Vec<u8>, text: &str) {
    let mut block = Object::begin(out);
    block.raw("type", "\"text\"");
    block.string("text", text);
    block.end();
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut block = JsonObject::deserialize(deserializer)?;
        let read: fn(Value) -> serde_json::Result<Self> = match block
            .get("type")
            .and_then(Value::as_str)
        {
            Some("text") => |block| serde_json::from_value(block).map(Self::Text),
            Some("image") => |block| serde_json::from_value(block).map(Self::Image),
            Some("audio") => |block| serde_json::from_value(block).map(Self::Audio),
            Some("resource_link") => |block| serde_json::from_value(block).map(Self::ResourceLink),
            Some("resource") => |block| serde_json::from_value(block).map(Self::Resource),
            _ => return Ok(Self::Other(block)),
        };
        block.shift_remove("type");
        read(block.into()).map_err(D::Error::custom)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl Media {
    /// The bytes, or `None` if `data` is not base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        Base64::Standard.decode(&self.data)
    }
}

impl ResourceContents {
    /// Contents that are text.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::new(uri) }
    }

    /// Contents that are any bytes.
    pub fn blob(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { blob: Some(Base64::Standard.encode(bytes)), ..Self::new(uri) }
    }

    /// Names the type of the contents.
    #[must_use]
    pub fn with_mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.mime_type = Some(mime_type.into());
        self
    }

    /// Writes what serde would, with the faster escaper.
    pub fn write(&self, out: &mut Vec<u8>) {
        let Self { uri, mime_type, text, blob, meta } = self;
        let mut contents = Object::begin(out);
        contents.string("uri", uri);
        for (key, member) in [("mimeType", mime_type), ("text", text), ("blob", blob)] {
            if let Some(member) = member {
                contents.string(key, member);
            }
        }
        if let Some(meta) = meta {
            contents.value("_meta", meta);
        }
        contents.end();
    }

    /// The bytes of the text or the blob, or `None` if there is neither or the blob is not base64.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match &self.text {
            Some(text) => Some(text.clone().into_bytes()),
            None => Base64::Standard.decode(self.blob.as_ref()?),
        }
    }
}
