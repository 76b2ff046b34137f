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
fn calls_in_another_format_are_not_taken_for_a_final_answer() {
    let replies = [
        (Provider::OpenAi, json!({"tool_calls": [{"id": "1", "function": {"name": "t"}}]})),
        (Provider::OpenAiResponses, json!({"output": [{"type": "function_call", "name": "t"}]})),
        (Provider::Anthropic, json!({"content": [{"type": "tool_use", "name": "t"}]})),
        (Provider::Gemini, json!({"parts": [{"functionCall": {"name": "t"}}]})),
    ];
    for (own, _) in &replies {
        for (writer, reply) in &replies {
            let error = own.check_format(reply).err().map(|it| it.to_string());
            assert_eq!(error.is_some(), own != writer, "{own} given {writer}'s");
            assert!(error.is_none_or(|it| it.contains(&format!("format of {writer},"))));
        }
        assert_eq!(own.check_format(&json!({"content": [{"type": "text", "text": "Hi"}]})), Ok(()));
    }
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

/// What Anthropic is sent for a result with this image.
fn with_image(image: &[u8], is_error: bool) -> Value {
    use base64::Engine;
    let data = base64::prelude::BASE64_STANDARD.encode(image);
    let result = json!({ "content": [{ "type": "image", "data": data }], "isError": is_error });
    let image_limits = Some(Provider::Anthropic.image_limits());
    let context = crate::llm::RenderContext { image_limits, ..Default::default() };
    let call = json!([{ "type": "tool_use", "id": "1", "name": "t", "input": {} }]);
    let call = Provider::Anthropic.calls(&call).remove(0);
    let answered = [(call, Renderer::new().render_value(result, &context))];
    Provider::Anthropic.results(&answered)[0]["content"].take()
}

#[cfg(feature = "scale-images")]
#[test]
fn an_image_that_anthropic_would_refuse_is_scaled() {
    use base64::Engine;
    let sent = |image: &[u8]| {
        let data = with_image(image, false)[0]["content"][1]["source"]["data"].clone();
        Some(base64::prelude::BASE64_STANDARD.decode(data.as_str()?).unwrap())
    };
    let png = |height: u32| {
        let mut png = Vec::new();
        let mut writer = png::Encoder::new(&mut png, 16, height).write_header().unwrap();
        writer.write_image_data(&vec![200; 16 * height as usize]).unwrap();
        drop(writer);
        png
    };
    let (mut gif, mut webp, grey) = (Vec::new(), Vec::new(), vec![200; 16 * 16_000]);
    let frame = gif::Frame::from_indexed_pixels(16, 16_000, grey.clone(), None);
    gif::Encoder::new(&mut gif, 16, 16_000, &[200; 768]).unwrap().write_frame(&frame).unwrap();
    let encoder = image_webp::WebPEncoder::new(&mut webp);
    encoder.encode(&grey, 16, 16_000, image_webp::ColorType::L8).unwrap();
    for image in [png(16_000), gif, webp, include_bytes!("tall.jpg").to_vec()] {
        let scaled = std::io::Cursor::new(sent(&image).unwrap());
        let mut reader = png::Decoder::new(scaled).read_info().unwrap();
        assert_eq!(reader.info().size(), (2, 2000));
        assert_eq!(reader.next_row().unwrap().unwrap().data()[0], 200);
    }
    assert_eq!(sent(&png(8000)), Some(png(8000)));
    let cut_short = &png(16_000)[..60];
    assert_eq!(sent(cut_short), None);
    assert!(with_image(cut_short, false).to_string().contains("cannot be scaled"));
}

#[test]
fn the_image_of_an_error_follows_anthropics_results() {
    let content = with_image(b"\x89PNG\r\n\x1a\n", true);
    assert_eq!(content[0]["content"].as_array().unwrap().len(), 1);
    assert_eq!(content[1]["type"], "image");
}
