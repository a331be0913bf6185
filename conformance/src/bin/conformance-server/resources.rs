//! Resources.

use rondo_mcp::{Json, Server, Value, json, resource};

use crate::PICTURE;

pub(crate) fn add(server: Server) -> Server {
    server
        .resource(static_text::resource())
        .resource(static_binary::resource())
        .resource(watched::resource())
        .resource(data::resource())
}

/// Some text.
#[resource("test://static-text")]
async fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// A picture.
#[resource("test://static-binary", mime_type = "image/png")]
async fn static_binary() -> &'static [u8] {
    PICTURE
}

/// Something to subscribe to.
#[resource("test://watched-resource")]
async fn watched() -> &'static str {
    "Watch this."
}

/// The data of any id.
#[resource("test://template/{id}/data")]
async fn data(id: String) -> Json<Value> {
    Json(json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}))
}
