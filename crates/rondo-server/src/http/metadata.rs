//! Serves the protected resource metadata, which is public, to pages of any origin too.

use http::{HeaderValue, Method, Request, header};

use super::{
    HttpBody,
    endpoint::{Endpoint, preflight},
    response::Response,
};

impl Endpoint {
    pub(super) fn metadata<B>(&self, request: &Request<B>) -> Option<Response> {
        let document = self.engine.server.gate.as_ref()?.metadata(request.uri().path())?;
        let mut response = match *request.method() {
            Method::GET | Method::HEAD => Response::new(HttpBody::whole(document.clone())),
            Method::OPTIONS => preflight(request.headers()),
            _ => return None,
        };
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
        Some(response)
    }
}
