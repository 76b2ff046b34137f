use super::check;
use crate::linux::echo::{Replies, Tool};

fn answer(request: &str) -> Vec<u8> {
    Replies::new(10).answer(request.as_bytes()).unwrap().unwrap().json.into_bytes()
}

#[test]
fn a_call_passes_only_with_its_own_id_and_its_whole_text() {
    for tool in Tool::ALL {
        let params = format!(r#"{{"name":"{}","arguments":{{"text":"mine"}}}}"#, tool.name());
        let reply = answer(&format!(r#"{{"id":7,"method":"tools/call","params":{params}}}"#));
        check::text(&reply, 7, "mine", tool.padding()).unwrap();
        assert!(check::text(&reply, 8, "mine", tool.padding()).is_err());
        assert!(check::text(&reply, 7, "min", tool.padding()).is_err());
        assert!(check::text(&reply, 7, "mine", &format!("{}more", tool.padding())).is_err());
    }
}

#[test]
fn an_error_never_counts_as_a_call() {
    let reply = answer(r#"{"id":7,"method":"tools/call","params":{"name":"absent"}}"#);
    assert!(check::text(&reply, 7, "", "").is_err());
}

#[test]
fn a_short_list_fails() {
    let reply = answer(r#"{"id":1,"method":"tools/list"}"#);
    check::list(&reply, 1, 10).unwrap();
    assert!(check::list(&reply, 1, 11).is_err());
}

#[test]
fn the_reply_is_the_last_event() {
    assert_eq!(check::last_data(b"data:1\n\nid: 4\ndata:2\n\n: idle\n\n"), Some(&b"2"[..]));
    assert_eq!(check::last_data(b"data:1"), Some(&b"1"[..]));
    assert_eq!(check::last_data(b": idle\n\n"), None);
}
