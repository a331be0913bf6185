//! Challenges, metadata, token responses, and the addresses that a server may lead to.

use proptest::prelude::*;
use rondo_wire::oauth::{Challenge, IssuerMetadata, ResourceMetadata, Tokens, Zone};
use serde_json::json;

use crate::{seeded, text};

#[test]
fn reads_the_challenges_that_servers_write() {
    let header = r#"Negotiate YWJj, basic realm="a, scope=\"b\"", BEARER Scope = "x y" resource_metadata=https://a.example/m?b=c,error=e"#;
    let [negotiate, basic, bearer] = &Challenge::parse_all(header)[..] else { panic!() };
    assert_eq!(*negotiate, Challenge::new("Negotiate"));
    assert_eq!((basic.get("realm"), basic.get("scope")), (Some(r#"a, scope="b""#), None));
    assert!(bearer.is("Bearer"));
    assert_eq!(bearer.get("scope"), Some("x y"));
    assert_eq!(bearer.get("resource_metadata"), Some("https://a.example/m?b=c"));
    assert_eq!(bearer.get("error"), Some("e"));
}

fn challenge() -> impl Strategy<Value = Challenge> {
    ("[A-Za-z]{1,6}", prop::collection::vec(("[a-z_]{1,6}", "[ -~]{0,12}"), 0..4)).prop_map(
        |(scheme, params)| params.iter().fold(Challenge::new(scheme), |c, (k, v)| c.with(k, v)),
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn challenges_are_read_as_written(all in prop::collection::vec(challenge(), 0..4)) {
        let header = all.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        prop_assert_eq!(Challenge::parse_all(&header), all);
    }

    #[test]
    fn any_value_stays_one_parameter_of_one_header(value in text()) {
        let header = Challenge::new("Bearer").with("a", &value).with("b", "end").to_string();
        prop_assert!(header.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        let read = Challenge::parse_all(&header);
        prop_assert_eq!((read.len(), read[0].get("b")), (1, Some("end")));
    }

    #[test]
    fn any_header_gives_at_most_a_challenge_for_each_part(header in text()) {
        prop_assert!(Challenge::parse_all(&header).len() <= header.split(',').count());
    }

    #[test]
    fn an_accepted_token_is_fit_for_a_header(token in text()) {
        let fits = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let read = Tokens::parse(json!({ "access_token": token }).to_string().as_bytes());
        prop_assert_eq!(read.ok().map(|tokens| tokens.access_token), fits.then_some(token));
    }

    #[test]
    fn an_ipv4_address_keeps_its_zone_in_every_ipv6_form(
        first in prop::sample::select(&[8, 10, 100, 127, 169, 172, 192, 224][..]),
        [b, c, d] in any::<[u8; 3]>(),
    ) {
        let (plain, hex) = (format!("{first}.{b}.{c}.{d}"), format!("{first:x}{b:02x}:{c:x}{d:02x}"));
        for form in [format!("::ffff:{hex}"), format!("64:ff9b::{hex}"), format!("2002:{hex}::1")] {
            prop_assert_eq!(Zone::of(form.parse().unwrap()), Zone::of(plain.parse().unwrap()));
        }
    }

    #[test]
    fn metadata_stays_on_its_origin(path in text()) {
        let url = format!("https://a.example/{path}").parse().unwrap();
        for candidate in IssuerMetadata::urls(&url).into_iter().chain(ResourceMetadata::urls(&url)) {
            prop_assert_eq!(Zone::Public.check(&candidate).unwrap().origin(), url.origin());
        }
    }
}

#[test]
fn a_server_leads_nowhere_more_private_than_itself() {
    use Zone::*;
    for (url, least) in [
        ("https://login.example/a", Some(Public)),
        ("https://[2001:db8::1]/", Some(Public)),
        ("https://10.1.2.3/", Some(Private)),
        ("https://172.31.0.1/", Some(Private)),
        ("https://100.64.0.1/", Some(Private)),
        ("https://[fd00::1]/", Some(Private)),
        ("http://localhost:9000/", Some(Loopback)),
        ("https://0x7f.1/", Some(Loopback)),
        ("https://2130706433/", Some(Loopback)),
        ("http://[::ffff:127.0.0.1]/", Some(Loopback)),
        ("https://169.254.1.1/", None),
        ("https://[fe80::1]/", None),
        ("https://0.0.0.0/", None),
        ("https://[::]/", None),
        ("http://login.example/", None),
        ("http://10.1.2.3/", None),
        ("https://login.example@other.example/", None),
        ("javascript:alert(1)", None),
        ("javascript://localhost/%0aalert(1)", None),
        ("file:///a", None),
        ("--flag", None),
    ] {
        let first = [Public, Private, Loopback].into_iter().find(|zone| zone.check(url).is_ok());
        assert_eq!(first, least, "{url}");
    }
    let resolved = "192.168.0.1".parse().unwrap();
    assert!(!Public.admits(resolved) && Private.admits(resolved));
}

#[test]
fn well_known_urls_come_in_the_order_of_the_specification() {
    assert_eq!(
        IssuerMetadata::urls(&"https://a.example/t/".parse().unwrap()),
        [
            "https://a.example/.well-known/oauth-authorization-server/t",
            "https://a.example/.well-known/openid-configuration/t",
            "https://a.example/t/.well-known/openid-configuration",
        ]
    );
    assert_eq!(IssuerMetadata::urls(&"https://a.example".parse().unwrap()).len(), 2);
    assert_eq!(
        ResourceMetadata::urls(&"https://a.example:8443/mcp?k=v".parse().unwrap()),
        [
            "https://a.example:8443/.well-known/oauth-protected-resource/mcp",
            "https://a.example:8443/.well-known/oauth-protected-resource",
        ]
    );
}

#[test]
fn metadata_covers_only_its_own_urls() {
    let server = "https://a.example/one/mcp".parse().unwrap();
    for (resource, covers) in [
        ("https://a.example/one/mcp", true),
        ("HTTPS://A.example:443/one/mcp/", true),
        ("https://a.example", true),
        ("https://a.example/on", false),
        ("https://a.example/two/mcp", false),
        ("https://b.example/one/mcp", false),
        ("http://a.example/one/mcp", false),
        ("one", false),
    ] {
        let mut metadata = ResourceMetadata::default();
        metadata.resource = resource.into();
        assert_eq!(metadata.covers(&server), covers, "{resource}");
    }
}

#[test]
fn reads_the_token_responses_of_real_providers() {
    for (body, lifetime) in [
        (r#"{"access_token":"t","expires_in":60,"refresh_token":null}"#, Some(60)),
        (r#"{"access_token":"t","expires_in":"60","refresh_token":""}"#, Some(60)),
        (r#"{"access_token":"t","expires_in":0}"#, None),
        ("access_token=t&expires_in=60&token_type=bearer\n", Some(60)),
    ] {
        let tokens = Tokens::parse(body.as_bytes()).unwrap();
        assert_eq!((&*tokens.access_token, tokens.expires_in), ("t", lifetime), "{body}");
        assert_eq!(tokens.refresh_token, None);
    }
    let failure = Tokens::parse(b"error=invalid_grant&error_description=Too+old").unwrap_err();
    assert_eq!((&*failure.error, &*failure.description), ("invalid_grant", "Too old"));
    assert_eq!(Tokens::parse(b"<html>").unwrap_err().error, "");
}
