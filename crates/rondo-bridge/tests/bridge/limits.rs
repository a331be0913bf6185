//! The bridge's limits, at each and past it. Those on children and answers are with their subjects.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream};
use rondo_bridge::{Bridge, Settings, Upstream};
use rondo_mcp::{
    InputRequired, Kind, RpcError, Server, Value,
    client::{Answer, Client, Error, QuestionKind, in_process},
    json,
    model::{Question, Roots},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::{self, Instant},
};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// With no sockets, so that the clock can be paused.
async fn in_memory(bridge: &Bridge, era: usize) -> Client {
    let builder = Client::builder().revision(ERAS[era]).tasks(false).cache(false);
    builder.connect(in_process(bridge.server())).await.unwrap()
}

#[tokio::test]
async fn users_of_a_remote_server() {
    let remote = Upstream::new("new", serve(scripted(|_, _| reply("{}"))).await);
    let front = setup(|settings| settings.sessions = 2).with_users().single(remote).await;
    let _both = (front.user("ada").await, front.user("bo").await);
    let refused = plain(ERAS[0]).connect(front.endpoint_of("eve")).await.unwrap_err();
    assert!(refused.to_string().contains("limit of 2 users"), "{refused}");
}

#[tokio::test]
async fn the_size_of_a_calls_state() {
    let server = scripted(|cx, arguments| match cx.request_state::<String>() {
        Some(_) => reply(r#"{"content":[]}"#),
        // The server's own seal makes it a third longer.
        None => Ok(InputRequired::new()
            .state(&"x".repeat(arguments["bytes"].as_u64().unwrap() as usize / 4 * 3))?
            .into()),
    });
    let server = server.limits(|limits| limits.state_bytes = 8 << 20);
    let bridge = Bridge::single(Upstream::new("new", in_process(server)), Settings::default());
    let client = in_memory(&bridge, 1).await;
    client.call("any", json!({"bytes": (4 << 20) - 1024})).await.unwrap();
    let refused = client.call("any", json!({"bytes": 4 << 20})).await.unwrap_err().to_string();
    assert!(refused.contains("limit of 4194304 bytes") && refused.contains("-32603"), "{refused}");
}

#[tokio::test]
async fn rounds_in_one_call() {
    let server = scripted(|cx, arguments| match cx.request_state().unwrap_or(0) {
        asked if arguments["rounds"] == asked => reply(r#"{"content":[]}"#),
        asked => {
            Ok(InputRequired::new().question("q", Question::Roots).state(&(asked + 1))?.into())
        }
    });
    let front = setup(|_| {}).single(Upstream::new("new", in_process(server))).await;
    for era in ERAS {
        let builder = plain(era)
            .max_rounds(200)
            .on_question([QuestionKind::Roots], async |_| Ok(Answer::Roots(Roots::new([]))));
        let client = front.connect(builder).await;
        client.call("any", json!({"rounds": 100})).await.unwrap();
        let refused = client.call("any", json!({"rounds": 101})).await.unwrap_err();
        assert_eq!(
            refused,
            RpcError::internal("The server `new` still asks after 100 rounds").into()
        );
    }
}

#[tokio::test]
async fn held_calls_of_one_user() {
    let front = front().await;
    let client = front.connect(answering(ERAS[0])).await;
    let mut rounds = Vec::new();
    for _ in 0..512 {
        rounds.push(Round::of(client.call("ask_blindly", ())).await);
    }
    assert_eq!(seen(&client, "notifications/cancelled").await.len(), 0);
    Round::of(client.call("ask_blindly", ())).await;
    assert!(rounds[0].answered("Ada").await.unwrap_err().to_string().contains("expired"));
    assert_eq!(value(&rounds[1].answered("Ada").await.unwrap()), "Ada");
}

/// Each call becomes a task whose id is the tool's name.
async fn with_any_task() -> Front {
    let server = scripted(|cx, _| match cx.target() {
        Some(name) => reply(json!({"resultType": "task", "taskId": name, "status": "working"})),
        None => reply("{}"),
    });
    let lasting = setup(|settings| settings.idle = Duration::MAX).with_users();
    lasting.single(Upstream::new("new", in_process(server))).await
}

async fn start_task(client: &Client, id: usize) {
    tasked(client, "tools/call", json!({"name": id.to_string()})).await.unwrap();
}

async fn knows_task(client: &Client, id: usize) -> bool {
    let polled = tasked(client, "tasks/get", json!({"taskId": id.to_string()})).await;
    polled
        .inspect_err(|error| assert!(error.to_string().contains("Unknown task"), "{error}"))
        .is_ok()
}

#[tokio::test]
async fn tasks_of_one_user() {
    let front = with_any_task().await;
    let ada = front.user("ada").await;
    stream::iter(0..3).for_each(|id| start_task(&ada, id)).await;
    stream::iter(3..10_000).for_each_concurrent(32, |id| start_task(&ada, id)).await;
    assert!(knows_task(&ada, 0).await);
    start_task(&ada, 10_000).await;
    for (id, is_known) in [(0, true), (1, false), (2, true), (10_000, true)] {
        assert_eq!(knows_task(&ada, id).await, is_known, "{id}");
    }
}

/// Moves the clock of a test that has sockets, which a clock that stays paused would time out.
async fn skip(time: Duration) {
    time::pause();
    time::advance(time).await;
    time::resume();
    time::sleep(Duration::from_millis(50)).await;
}

#[tokio::test]
async fn the_time_that_an_unused_task_is_known() {
    const WEEK: u32 = 7 * 24 * 60 * 60;
    let front = with_any_task().await;
    start_task(&front.user("ada").await, 1).await;
    for (seconds, is_known) in [(WEEK - 300, true), (WEEK - 300, true), (WEEK, false)] {
        skip(SECOND * seconds).await;
        assert_eq!(knows_task(&front.user("ada").await, 1).await, is_known);
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_the_server_of_a_followed_task_is_out_of_reach() {
    for (seconds, ends) in [(59, true), (61, false)] {
        let back = Instant::now() + SECOND * seconds;
        let server = scripted(move |cx, _| match cx.params().method() {
            "tools/call" => reply(r#"{"resultType":"task","taskId":"1","status":"working"}"#),
            _ if Instant::now() < back => Err(RpcError::overloaded("away").into()),
            _ => reply(r#"{"taskId":"1","status":"completed","result":{"content":[]}}"#),
        });
        let bridge = Bridge::single(Upstream::new("new", in_process(server)), Settings::default());
        match in_memory(&bridge, 1).await.call("any", ()).await {
            Err(Error::Rpc(error)) if !ends => {
                assert!(error.code == -32603 && error.message.contains("out of reach"), "{error}");
            }
            outcome => assert_eq!(outcome.is_ok(), ends, "{outcome:?}"),
        }
    }
}

/// Whether a server is listed whose one tool is on the last of so many pages, each with so many
/// bytes beside it and that late.
async fn is_listed(pages: u32, bytes: usize, delay: Duration) -> bool {
    let padding = raw(format!(r#"{{"tools":["{}"]}}"#, "x".repeat(bytes)));
    let server = Server::new("new", "1").declare(Kind::Tool).middleware(move |cx, next| {
        let mut page = padding.clone();
        async move {
            if cx.params().method() != "tools/list" {
                return next.run().await;
            }
            time::sleep(delay).await;
            let cursor = cx.params().decode::<Value>()?["cursor"].take();
            match cursor.as_str().map_or(1, |cursor| cursor.parse().unwrap()) {
                at if at == pages => page.set("tools", &json!([{"name": "it", "inputSchema": {}}])),
                at => page.set("nextCursor", &(at + 1).to_string()),
            }
            Ok(rondo_mcp::Reply::relayed(page, ERAS[0]))
        }
    });
    let bridge = Bridge::join([Upstream::new("new", in_process(server))], Settings::default());
    let listed = in_memory(&bridge, 0).await.request("tools/list", ()).await.unwrap();
    listed.json().contains("new__it")
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_read_whole() {
    let none = Duration::ZERO;
    for (pages, bytes, delay, is_whole) in [
        (1000, 0, none, true),
        (1001, 0, none, false),
        (65, (1 << 20) - 8, none, true),
        (65, 1 << 20, none, false),
        (2, 0, Duration::from_millis(4990), true),
        (2, 0, Duration::from_millis(5010), false),
    ] {
        assert_eq!(is_listed(pages, bytes, delay).await, is_whole, "{pages} {bytes} {delay:?}");
    }
}

/// Reads the head of an HTTP message.
pub(crate) async fn head(stream: &mut BufReader<TcpStream>) -> String {
    let mut head = String::new();
    while stream.read_line(&mut head).await.unwrap() > 2 {}
    head
}

pub(crate) fn header<'a>(head: &'a str, name: &str) -> &'a str {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
}

#[tokio::test]
async fn notifications_on_their_way_to_a_remote_server() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let told = Arc::new(AtomicUsize::new(0));
    let count = told.clone();
    // It answers every request as if it were for discovery, and leaves notifications waiting.
    tokio::spawn(async move {
        let mut waiting = Vec::new();
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut body =
                vec![0; header(&head(&mut stream).await, "content-length").parse().unwrap()];
            stream.read_exact(&mut body).await.unwrap();
            let id = serde_json::from_slice::<Value>(&body).unwrap()["id"].take();
            if id.is_null() {
                count.fetch_add(1, SeqCst);
                waiting.push(stream);
                continue;
            }
            let result = json!({"supportedVersions": [ERAS[0]], "capabilities": {}});
            let body = json!({"jsonrpc": "2.0", "id": id, "result": result});
            let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        }
    });
    let bridge = Bridge::single(Upstream::new("slow", url), Settings::default());
    let client = in_memory(&bridge, 1).await;
    for sent in 1..=260 {
        client.notify("notifications/odd", ()).await.unwrap();
        // It follows the notification through the bridge, and to the server.
        client.request("x/y", ()).await.unwrap();
        eventually(async || told.load(SeqCst) >= sent.min(256)).await;
    }
    assert_eq!(told.load(SeqCst), 256);
}

/// A request of an old client that opens no stream unless it is told to. Gives the response's head.
async fn old(
    front: &Front,
    session: &str,
    message: Option<Value>,
) -> (String, BufReader<TcpStream>) {
    let host = front.url.split('/').nth(2).unwrap();
    let (verb, body) = message.map_or(("GET", String::new()), |mut message| {
        (message["jsonrpc"], message["id"]) = ("2.0".into(), 1.into());
        ("POST", message.to_string())
    });
    let request = format!(
        "{verb} /mcp HTTP/1.1\r\nhost: {host}\r\naccept: application/json, text/event-stream\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n{session}\r\n{body}",
        body.len()
    );
    let mut stream = BufReader::new(TcpStream::connect(host).await.unwrap());
    stream.write_all(request.as_bytes()).await.unwrap();
    (head(&mut stream).await, stream)
}

/// Gives the header that names a new session.
async fn old_session(front: &Front) -> String {
    let params = json!({"protocolVersion": ERAS[1], "capabilities": {}});
    let (head, _) = old(front, "", Some(json!({"method": "initialize", "params": params}))).await;
    format!("mcp-session-id: {}\r\n", header(&head, "mcp-session-id"))
}

#[tokio::test]
async fn the_time_that_a_child_or_a_session_is_unused() {
    let front = front().await;
    let (quiet, listening) = (old_session(&front).await, old_session(&front).await);
    let _stream = old(&front, &listening, None).await;
    let is_known = async |session| {
        old(&front, session, Some(json!({"method": "ping"}))).await.0.starts_with("HTTP/1.1 200")
    };
    let child = async || pid(&front.connect(plain(ERAS[0])).await).await;
    let first = child().await;
    skip(SECOND * 540).await;
    assert!(is_known(&quiet).await && child().await == first);
    skip(SECOND * 600).await;
    assert!(!is_known(&quiet).await && is_known(&listening).await);
    eventually(async || !is_alive(first)).await;
    assert_ne!(child().await, first);
}

#[tokio::test]
async fn unread_notifications_of_a_session() {
    let front = front().await;
    let session = old_session(&front).await;
    let client = front.connect(plain(ERAS[0])).await;
    let mut changes =
        client.subscribe(rondo_mcp::model::SubscriptionFilter::lists()).await.unwrap();
    // The old server writes each of these in 1 KiB.
    let odd = json!(["notifications/odd", {"a": "x".repeat(1024 - 70)}]);
    let mut notifications = vec![odd; 65];
    notifications.push(json!(["notifications/tools/list_changed", {}]));
    call(&client, "notify_later", json!({ "notifications": notifications })).await;
    changes.next().await.unwrap().unwrap();
    let (mut stream, mut heard) = (old(&front, &session, None).await.1, String::new());
    while !heard.contains("list_changed") {
        assert_ne!(stream.read_line(&mut heard).await.unwrap(), 0);
    }
    assert_eq!(heard.matches("notifications/odd").count(), 64);
}

#[tokio::test(start_paused = true)]
async fn notifications_that_wait_for_another_server_to_acknowledge() {
    let upstream = |name, delay: u32, count| {
        let server = Server::new(name, "1").middleware(move |cx, next| async move {
            if cx.params().method() != "subscriptions/listen" {
                return next.run().await;
            }
            let meta = json!({"io.modelcontextprotocol/subscriptionId": cx.id()});
            let params = json!({"_meta": meta, "notifications": {"odd": true}});
            time::sleep(SECOND * delay).await;
            cx.notify("notifications/subscriptions/acknowledged", &params);
            time::sleep(SECOND).await;
            (0..count).for_each(|_| cx.notify("notifications/odd", &params));
            std::future::pending().await
        });
        Upstream::new(name, in_process(server))
    };
    let bridge = Bridge::join([upstream("a", 0, 4097), upstream("b", 2, 0)], Settings::default());
    let heard = Arc::new(AtomicUsize::new(0));
    let count = heard.clone();
    let client = in_memory(&bridge, 0).await;
    let listen = client.request("subscriptions/listen", json!({"notifications": {"odd": true}}));
    let listen = listen.on_notification(move |it| {
        count.fetch_add((it.method() == "notifications/odd").into(), SeqCst);
    });
    time::timeout(SECOND * 6, listen.into_future()).await.unwrap_err();
    assert_eq!(heard.load(SeqCst), 4096);
}
