use bytes::Bytes;
use fastrand::Rng;

use super::reply;
use crate::WireError;
use crate::framing::{
    BodyFramer, EventFramer, Invalid, Packet, StdioFramer, from_client, from_server,
};

fn chunks<'a>(rng: &mut Rng, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
    let mut chunks = Vec::new();
    while !bytes.is_empty() {
        chunks.push(bytes.split_off(..rng.usize(1..=bytes.len().min(40))).unwrap());
    }
    chunks
}

fn lines(rng: &mut Rng, stream: &str, limit: usize) -> Vec<Result<Bytes, Invalid>> {
    let mut framer = StdioFramer::new(limit);
    let mut found = Vec::new();
    for chunk in chunks(rng, stream.as_bytes()) {
        framer.buffer().extend_from_slice(chunk);
        found.extend(std::iter::from_fn(|| framer.next_text()));
        assert!(framer.buffer().len() <= limit);
    }
    found
}

#[test]
fn every_framing_survives_any_chunking() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..300 {
        let sent: Vec<String> = (0..5).map(|id| reply(&mut rng, id)).collect();

        let found = lines(&mut rng, &(sent.join("\n\n") + "\n"), 1 << 20);
        assert_eq!(found.into_iter().map(Result::unwrap).collect::<Vec<_>>(), sent);

        let end = rng.choice(["\n", "\r", "\r\n"]).unwrap();
        let event =
            |data| format!(": hi{end}id: 0{end}data:{end}{end}id: 9{end}data: {data}{end}{end}");
        let stream: String = sent.iter().map(event).collect();
        let (mut framer, mut found) = (EventFramer::new(1 << 20), Vec::new());
        for chunk in chunks(&mut rng, stream.as_bytes()) {
            framer.push(chunk);
            found.extend(
                std::iter::from_fn(|| framer.next_event()).map(|event| event.unwrap().data),
            );
        }
        assert_eq!(found, sent);
        assert_eq!(framer.last_id().unwrap(), "9");

        let (mut framer, mut found) = (BodyFramer::new(1 << 20), Vec::new());
        for chunk in chunks(&mut rng, sent.concat().as_bytes()) {
            framer.push(chunk);
            found.extend(std::iter::from_fn(|| framer.next_text().unwrap()));
        }
        assert_eq!(found, sent);
    }
}

#[test]
fn an_overlong_line_gives_up_its_id_and_spares_the_next() {
    let mut rng = Rng::with_seed(5);
    for id in 0..300 {
        let stream = format!("{}\n{{}}\n", reply(&mut rng, id));
        let found = lines(&mut rng, &stream, 20);
        let invalid = found[0].as_ref().unwrap_err();
        assert_eq!(invalid.error, WireError::TooLarge(20));
        assert_eq!(invalid.id.as_ref().unwrap(), &id.to_string());
        assert_eq!(found[1].as_ref().unwrap(), "{}");
    }
}

#[test]
fn a_line_that_nears_the_limit_leaves_nothing_in_the_outline_of_the_next() {
    let mut rng = Rng::with_seed(7);
    let line = |id, bytes| format!("{{\"id\":{id},\"result\":\"{}\"}}\n", "x".repeat(bytes));
    let found = lines(&mut rng, &(line(1, 970) + &line(2, 2000)), 1000);
    assert!(found[0].is_ok());
    assert_eq!(found[1].as_ref().unwrap_err().id.as_ref().unwrap(), "2");
}

#[test]
fn an_event_of_many_lines_is_joined_or_refused() {
    let stream = b"data: {\"result\":\ndata: {},\ndata: \"id\":4}\n\n";
    let mut framer = EventFramer::new(100);
    framer.push(stream);
    assert_eq!(framer.next_event().unwrap().unwrap().data, "{\"result\":\n{},\n\"id\":4}");
    let mut framer = EventFramer::new(12);
    framer.push(stream);
    assert_eq!(framer.next_event().unwrap().unwrap_err().id.unwrap(), "4");
}

#[test]
fn pretty_printed_messages_are_gathered_and_a_stray_brace_is_not() {
    let stream = "{\n{\"id\":1}\n{\n  \"id\": 2,\n  \"result\": {\n  }\n}\n";
    let found = lines(&mut Rng::with_seed(6), stream, 100);
    let found: Vec<_> = found.into_iter().map(Result::unwrap).collect();
    assert_eq!(found, ["{\"id\":1}", "{  \"id\": 2,  \"result\": {  }}"]);
}

#[test]
fn servers_may_batch_concatenate_and_misencode() {
    let text =
        b"\xef\xbb\xbf[{\"id\":1,\"result\":{}},{\"id\":2}]{\"id\":3,\"result\":{\"t\":\"\xff\"}}";
    let found: Vec<_> = from_server(Bytes::from_static(text), 128).collect();
    assert_eq!(found[0].as_ref().unwrap().id(), b"1");
    assert_eq!(found[1].as_ref().unwrap_err().id.as_ref().unwrap(), "2");
    assert_eq!(found[2].as_ref().unwrap().body(), "{\"t\":\"\u{fffd}\"}".as_bytes());

    let logged = Bytes::from_static(b"[debug] got {\"id\":1,\"method\":\"x\"}");
    let found: Vec<_> = from_server(logged, 128).collect();
    assert!(matches!(&found[..], [Err(Invalid { id: None, .. })]));
}

#[test]
fn clients_get_no_such_leeway() {
    for text in
        [&b"{\"id\":1,\"method\":\"a\"}{}"[..], b"{\"id\":1,\"method\":\"\xff\"}", b"[]", b""]
    {
        assert!(matches!(from_client(Bytes::from_static(text), 128), Packet::Single(Err(_))));
    }
    let batch = from_client(Bytes::from_static(b"[{\"id\":1,\"method\":\"a\"},5]"), 128);
    assert!(matches!(batch, Packet::Batch(items) if matches!(items[..], [Ok(_), Err(_)])));
}

#[test]
fn a_run_of_blank_lines_takes_nothing_of_the_next_line() {
    let stream = format!("first\n{}  second\n\n", " \r\n\n".repeat(100));
    let found = lines(&mut Rng::with_seed(1), &stream, 64);
    assert_eq!(found.into_iter().flatten().collect::<Vec<_>>(), ["first", "  second"]);
}
