use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::*;

fn api(paths: Value, schemas: Value) -> Api {
    let document = json!({"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}});
    let configured = Configured { headers: vec!["x-key".into()], query: vec!["key".into()] };
    Api::new(&document, &configured).unwrap()
}

fn posting(path: &str, mut operation: Value) -> Api {
    operation["operationId"] = "it".into();
    api(json!({path: {"post": operation}}), json!({}))
}

fn taking(media_type: &str, media: Value) -> Value {
    json!({"requestBody": {"required": true, "content": {media_type: media}}})
}

fn tools(api: &Api) -> Value {
    serde_json::from_slice(api.tools()).unwrap()
}

fn request(api: &Api, arguments: impl ToString) -> Result<Request, ArgumentError> {
    api.operation("it").unwrap().request(arguments.to_string().as_bytes())
}

#[test]
fn each_style_is_written_as_the_specification_shows() {
    let values = [json!("a b"), json!(["a", "b,"]), json!({"G": 2, "R": 1})];
    for (place, style, explode, expected) in [
        ("path", "simple", false, ["/a%20b", "/a,b%2C", "/G,2,R,1"]),
        ("path", "simple", true, ["/a%20b", "/a,b%2C", "/G=2,R=1"]),
        ("path", "label", false, ["/.a%20b", "/.a,b%2C", "/.G,2,R,1"]),
        ("path", "label", true, ["/.a%20b", "/.a.b%2C", "/.G=2.R=1"]),
        ("path", "matrix", false, ["/;c=a%20b", "/;c=a,b%2C", "/;c=G,2,R,1"]),
        ("path", "matrix", true, ["/;c=a%20b", "/;c=a;c=b%2C", "/;G=2;R=1"]),
        ("query", "form", false, ["c=a%20b", "c=a,b%2C", "c=G,2,R,1"]),
        ("query", "form", true, ["c=a%20b", "c=a&c=b%2C", "G=2&R=1"]),
        ("query", "spaceDelimited", false, ["c=a%20b", "c=a%20b%2C", "c=G%202%20R%201"]),
        ("query", "pipeDelimited", false, ["c=a%20b", "c=a%7Cb%2C", "c=G%7C2%7CR%7C1"]),
        (
            "query",
            "deepObject",
            true,
            ["c=a%20b", "c%5B0%5D=a&c%5B1%5D=b%2C", "c%5BG%5D=2&c%5BR%5D=1"],
        ),
    ] {
        let parameter = json!({"name": "c", "in": place, "style": style, "explode": explode});
        let api =
            posting(if place == "path" { "/{c}" } else { "/" }, json!({"parameters": [parameter]}));
        let written = values.each_ref().map(|value| request(&api, json!({"c": value})).unwrap());
        let written = written.map(|it| if place == "path" { it.path } else { it.query });
        assert_eq!(written, expected, "{style}, {explode}");
    }
}

#[test]
fn an_argument_stays_text_in_its_place() {
    let declared = [
        "query q",
        "query id",
        "query key",
        "header X-Note",
        "header X-Key",
        "header Host",
        "cookie c",
    ];
    let parameters =
        declared.map(|it| it.split_once(' ').map(|(at, name)| json!({"in": at, "name": name})));
    let api = posting("/items/{id}", json!({"parameters": parameters}));
    let names = tools(&api)[0]["inputSchema"]["properties"].as_object().unwrap().clone();
    assert_eq!(Vec::from_iter(names.keys()), ["X-Note", "c", "id", "q", "query_id"]);

    let sent = r##"{"id": "a/b?c#{q}%2e", "q": "x&key=1", "query_id": 12345678901234567890123, "c": "1; admin=1"}"##;
    let sent = request(&api, sent).unwrap();
    assert_eq!(sent.path, "/items/a%2Fb%3Fc%23%7Bq%7D%252e");
    assert_eq!(sent.query, "id=12345678901234567890123&q=x%26key%3D1");
    assert_eq!(sent.headers["cookie"], "c=1%3B%20admin%3D1");
    for (arguments, expected) in [
        (r#"{"id": ".."}"#, "goes in a path"),
        (r#"{"id": "../admin"}"#, "goes in a path"),
        (r#"{"id": ""}"#, "goes in a path"),
        (r#"{"id": 1, "X-Note": "a\r\nX-Key: b"}"#, "line break"),
        (r#"{"id": 1, "q": {"key": "mine"}}"#, "another parameter"),
        (r#"{"id": 1, "X-Key": "mine"}"#, "no argument"),
        (r#"{"id": 1, "id": 2}"#, "twice"),
        ("{}", "required"),
    ] {
        let said = request(&api, arguments).unwrap_err().to_string();
        assert!(said.contains(expected), "{arguments}: {said}");
    }
    assert!(request(&posting("/%2e%2e/admin", json!({})), "{}").is_err());
    assert_eq!(posting("@elsewhere.test/", json!({})).skipped().len(), 1);
}

#[test]
fn bodies_are_written_in_their_formats() {
    let body = |api: &Api, sent: &str| String::from_utf8(request(api, sent).unwrap().body).unwrap();
    let object = json!({"schema": {"properties": {"b": {}, "a": {}}}});
    let api = posting("/{id}", taking("application/json", object.clone()));
    assert_eq!(body(&api, r#"{"b":1.10,"id":1,"a":null}"#), r#"{"b":1.10,"a":null}"#);
    let api = posting("/{a}", taking("application/json", object.clone()));
    assert_eq!(body(&api, r#"{"a":1,"body":{"a":2}}"#), r#"{"a":2}"#);
    let api = posting("/", taking("application/x-www-form-urlencoded", object));
    assert_eq!(body(&api, r#"{"a":["&",2],"b":{"c":[true]}}"#), "a=%26&a=2&b%5Bc%5D%5B0%5D=true");
    let api = posting("/", taking("text/csv", json!({})));
    assert_eq!(body(&api, r#"{"body":{"base64":"YSxi"}}"#), "a,b");

    let file = json!({"schema": {"properties": {"f": {"type": "string", "format": "binary"}}}});
    let api = posting("/", taking("multipart/form-data", file));
    let sent = body(&api, r#"{"f":{"text":"hi","filename":"a\"\r\n.txt"}}"#);
    let part =
        "filename=\"a%22%0D%0A.txt\"\r\nContent-Type: application/octet-stream\r\n\r\nhi\r\n--";
    assert!(sent.contains(part), "{sent}");
    assert!(request(&api, r#"{"f":{"text":"","content_type":"a/b\r\nX: y"}}"#).is_err());
}

#[test]
fn schemas_stand_alone_as_json_schema() {
    let to = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let node = json!({"required": ["id", "size"], "properties": {
        "id": {"readOnly": true},
        "size": {"type": "number", "nullable": true, "minimum": 0, "exclusiveMinimum": true, "x-a": 1},
        "next": to("Node"), "loop": to("Loop"), "far": {"$ref": "https://elsewhere.test/a.json"},
    }});
    let paths = json!({"/": {"post": taking("application/json", json!({"schema": to("Node")}))}});
    let schema = &tools(&api(paths, json!({"Node": node, "Loop": to("Loop")})))[0]["inputSchema"];
    let properties = json!({
        "size": {"type": ["number", "null"], "exclusiveMinimum": 0},
        "next": {"$ref": "#/$defs/Node_0"}, "loop": {}, "far": {},
    });
    assert_eq!((&schema["properties"], &schema["required"]), (&properties, &json!(["size"])));
    assert_eq!(schema["$defs"]["Node_0"]["properties"], properties);
}

#[test]
fn references_that_multiply_are_cut_short() {
    let to = |level: usize| json!({"$ref": format!("#/components/schemas/{level}")});
    let fields =
        |level: usize| (0..9).map(|at| (format!("f{at}"), to(level + 1))).collect::<Value>();
    let schemas = (0..40).map(|level| (level.to_string(), json!({"properties": fields(level)})));
    let paths = json!({"/": {"post": taking("application/json", json!({"schema": to(0)}))}});
    let api = api(paths, schemas.collect());
    assert!(api.tools().len() < 200_000);
    assert!(tools(&api)[0]["inputSchema"]["properties"]["f8"].is_object());
}

#[test]
fn operations_are_named_and_marked_by_their_methods() {
    let same = json!({"operationId": "same"});
    let broken = json!({"parameters": [{"$ref": "other.yaml#/p"}]});
    let paths =
        json!({"/a/{id}": {"get": {}, "post": same, "put": same, "delete": broken, "trace": {}}});
    let api = api(paths, json!({}));
    let listed = tools(&api);
    let hints = |it: &Value| {
        json!([it["name"], it["annotations"]["readOnlyHint"], it["annotations"]["idempotentHint"]])
    };
    assert_eq!(
        listed.as_array().unwrap().iter().map(hints).collect::<Value>(),
        json!([
            ["get_a_id", true, true],
            ["same_post_a_id", false, false],
            ["same_put_a_id", false, true]
        ])
    );
    assert!(api.skipped()[0].starts_with("DELETE /a/{id}: \"other.yaml#/p\""));
    let refusal = |document| Api::new(&document, &Configured::default()).err();
    assert_eq!(refusal(json!({"swagger": "2.0"})), Some(DocumentError::Swagger));
    assert_eq!(refusal(json!("<html>")), Some(DocumentError::Version));
}

#[test]
fn responses_become_what_a_model_can_use() {
    let sent = request(&posting("/a", json!({})), "{}").unwrap();
    let told = |status, media_type: &str, body: &[u8]| -> Value {
        let headers =
            HeaderMap::from_iter([(http::header::CONTENT_TYPE, media_type.parse().unwrap())]);
        let status = StatusCode::from_u16(status).unwrap();
        serde_json::from_slice(&result(&sent, status, &headers, body, |it| {
            it.replace("key", "***")
        }))
        .unwrap()
    };
    assert_eq!(told(200, "application/json", b"[1.10]")["content"][0]["text"], "[1.10]");
    assert_eq!(told(200, "text/plain; charset=latin1", b"caf\xe9")["content"][0]["text"], "café");
    assert_eq!(told(204, "", b"")["content"][0]["text"], "HTTP 204 No Content");
    assert_eq!(told(200, "image/png", b"abc")["content"][0]["type"], "image");
    assert_eq!(told(200, "application/zip", b"\0\0\0")["content"][0]["resource"]["blob"], "AAAA");
    let text = json!([{"type": "text", "text": "HTTP 404 Not Found\nno ***"}]);
    assert_eq!(told(404, "text/plain", b"no key"), json!({"content": text, "isError": true}));
}
