use super::*;
use crate::llm::render::tests::PNG;
use crate::llm::render::{Rendered, Renderer};

/// Answers the first call with an image, and the others with an error.
fn answer(provider: Provider, reply: &Value) -> Value {
    let image = json!({ "content": [{ "type": "image", "data": PNG, "mimeType": "image/png" }] });
    let image = Renderer::new().render_value(image, &Default::default()).with_text("seen");
    let results = [image].into_iter().chain(std::iter::repeat(Rendered::error("no")));
    provider.results(&provider.calls(reply).into_iter().zip(results).collect::<Vec<_>>()).into()
}

#[test]
fn chat_images_follow_all_the_tool_messages() {
    let call = |id| json!({ "id": id, "function": { "name": "t", "arguments": "{}" } });
    let message = json!({ "content": null, "tool_calls": [call("1"), call("2")] });
    let expected = json!([
        { "role": "tool", "tool_call_id": "1", "content": "seen" },
        { "role": "tool", "tool_call_id": "2", "content": "Error: no" },
        { "role": "user", "content": [
            { "type": "text", "text": "The tool t returned these images:" },
            { "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{PNG}") } },
        ] },
    ]);
    for reply in [&json!({ "choices": [{ "message": message }] }), &message, &message["tool_calls"]]
    {
        assert_eq!(answer(Provider::OpenAi, reply), expected);
    }
    assert_eq!(answer(Provider::LlamaCpp, &message), json!([expected[0], expected[1]]));
}

#[test]
fn responses_get_one_item_for_each_call() {
    let call = |id| json!({ "type": "function_call", "call_id": id, "name": "t", "arguments": "" });
    let reply = json!({ "output": [{ "type": "reasoning" }, call("1"), call("2")] });
    let expected = json!([
        { "type": "function_call_output", "call_id": "1", "output": [
            { "type": "input_text", "text": "seen" },
            { "type": "input_image", "image_url": format!("data:image/png;base64,{PNG}") },
        ] },
        { "type": "function_call_output", "call_id": "2", "output": "Error: no" },
    ]);
    assert_eq!(answer(Provider::OpenAiResponses, &reply), expected);
}

#[test]
fn anthropic_gets_one_user_message() {
    let call = |id| json!({ "type": "tool_use", "id": id, "name": "t", "input": {} });
    let reply = json!([{ "type": "text", "text": "…" }, call("1"), call("2")]);
    let source = json!({ "type": "base64", "media_type": "image/png", "data": PNG });
    let expected = json!([{ "role": "user", "content": [
        { "type": "tool_result", "tool_use_id": "1", "is_error": false, "content": [
            { "type": "text", "text": "seen" }, { "type": "image", "source": source },
        ] },
        { "type": "tool_result", "tool_use_id": "2", "is_error": true, "content": [
            { "type": "text", "text": "no" },
        ] },
    ] }]);
    assert_eq!(answer(Provider::Anthropic, &reply), expected);
}

#[test]
fn gemini_images_go_where_the_model_takes_them() {
    let calls = json!([{ "functionCall": { "id": "1", "name": "t" } }, { "functionCall": { "name": "u" } }]);
    let reply = json!({ "candidates": [{ "content": { "parts": calls } }] });
    let image = json!({ "inlineData": { "mimeType": "image/png", "data": PNG } });
    let mut seen =
        json!({ "functionResponse": { "id": "1", "name": "t", "response": { "output": "seen" } } });
    let failed = json!({ "functionResponse": { "name": "u", "response": { "error": "no" } } });
    assert_eq!(answer(Provider::GeminiOpenApi, &reply)[0]["parts"], json!([seen, failed, image]));
    seen["functionResponse"]["parts"] = json!([image]);
    assert_eq!(answer(Provider::Gemini, &reply)[0]["parts"], json!([seen, failed]));
}

#[test]
fn a_reply_without_calls_needs_no_answer() {
    for provider in Provider::ALL {
        for reply in [json!(null), json!("hi"), json!([1, {}]), json!({ "content": "hi" })] {
            assert_eq!(answer(*provider, &reply), json!([]));
        }
        assert_eq!(provider.name().parse(), Ok(*provider));
    }
}
