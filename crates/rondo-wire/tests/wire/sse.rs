//! Server-sent events, however they are spelled and split.

use std::time::Duration;

use proptest::{collection::vec, prelude::*, sample::select};
use rondo_wire::sse::{Event, Events, Oversized};

use crate::seeded;

fn read(events: &mut Events, stream: &[u8], piece: usize) -> Result<Vec<Event>, Oversized> {
    let mut all = Vec::new();
    for bytes in stream.chunks(piece) {
        events.push(bytes);
        while let Some(event) = events.next_event()? {
            all.push(event);
        }
    }
    Ok(all)
}

#[test]
fn only_a_finished_event_moves_the_id() {
    let mut events = Events::new(100);
    let stream = b"id: 1\nretry: 500\ndata: \n\nretry: soon\nid: 2\ndata: cut";
    assert_eq!(read(&mut events, stream, 3), Ok(vec![]));
    events.restart();
    let next = read(&mut events, b"event: endpoint\ndata:/x\n\n", 99).unwrap();
    assert_eq!(next, [Event { name: Some("endpoint".into()), data: "/x".into() }]);
    assert_eq!(events.last_id(), Some("1"));
    assert_eq!(events.retry(), Some(Duration::from_millis(500)));
}

#[test]
fn the_limit_holds_for_one_line_many_lines_and_no_line_end() {
    let read = |stream: &str| read(&mut Events::new(8), stream.as_bytes(), 5);
    assert_eq!(read("data: 12345678\n\n").unwrap().len(), 1);
    for stream in ["data: 123456789\n\n", &"data: 1\n".repeat(5), &":".repeat(99)] {
        assert!(read(stream).unwrap_err().to_string().contains("limit of 8 bytes"));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_spelling_and_any_split_give_the_same_events(
        messages in vec(vec(vec(select(&['a', ':', 'é', '{'][..]), 1..9), 1..4), 0..6),
        end in select(&["\n", "\r", "\r\n"][..]),
        space in select(&["", " "][..]),
        bom in select(&["", "\u{feff}"][..]),
        piece in 1..40_usize,
    ) {
        let (mut stream, mut expected) = (bom.to_owned(), Vec::new());
        for lines in messages {
            let lines: Vec<String> = lines.iter().map(String::from_iter).collect();
            for line in &lines {
                stream += &format!("data:{space}{line}{end}: comment{end}");
            }
            stream += &format!("event:{space}message{end}{end}data{end}{end}");
            expected.push(Event { name: None, data: lines.join("\n").into() });
        }
        prop_assert_eq!(read(&mut Events::new(999), stream.as_bytes(), piece), Ok(expected));
    }

    #[test]
    fn noise_reads_the_same_however_it_is_split(
        parts in vec(select(&["data", ":", " ", "\n", "\r", "id", "x", "\u{feff}"][..]), 0..80),
        piece in 1..9_usize,
    ) {
        let stream = parts.concat();
        let read = |piece| read(&mut Events::new(12), stream.as_bytes(), piece);
        prop_assert_eq!(read(piece), read(usize::MAX));
    }
}
