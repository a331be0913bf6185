//! Server-sent events are the same however the stream is cut, and none is over the limit.
#![no_main]

use rondo_fuzz::sized;
use rondo_wire::sse::Events;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (limit, input) = sized(input);
    let (piece, stream) = sized(input);
    let read = |piece| {
        let (mut events, mut all) = (Events::new(limit), Vec::new());
        let outcome = stream.chunks(piece).try_for_each(|bytes| {
            events.push(bytes);
            while let Some(event) = events.next_event().ok()? {
                assert!(event.data.len() <= limit);
                all.push(event);
            }
            Some(())
        });
        (all, outcome, events.last_id().map(String::from), events.retry())
    };
    assert_eq!(read(piece), read(usize::MAX));
});
