//! Runs the steps of one `tools/call`, `prompts/get` or `resources/read`.

use std::fs::File;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::pin;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::lists;
use super::protocol::{Frame, FrameSender, MockProtocol, Peer, Task, error, send};
use crate::{Era, Event, Message, Quirk, STEPS_KEY, Step, merged};

/// One running call.
pub struct Call<'a> {
    protocol: &'a MockProtocol,
    peer: &'a Peer,
    request: &'a Message,
    out: &'a FrameSender,
    text: String,
    progress: u64,
    /// The answers to this call's questions, in order.
    answers: Vec<Value>,
    questions: usize,
}

impl<'a> Call<'a> {
    pub fn new(
        protocol: &'a MockProtocol,
        peer: &'a Peer,
        request: &'a Message,
        out: &'a FrameSender,
    ) -> Self {
        let params = &request["params"];
        let text = params["arguments"]["text"].as_str().or(params["uri"].as_str());
        // A modern call starts over at each retry, with its earlier answers in the state.
        let state = params["requestState"].as_str().unwrap_or("[]");
        let mut answers: Vec<Value> = serde_json::from_str(state).unwrap_or_default();
        answers.extend(params["inputResponses"].get(format!("q{}", answers.len())).cloned());
        let text = text.unwrap_or_default().to_owned();
        Self { protocol, peer, request, out, text, progress: 0, answers, questions: 0 }
    }

    pub async fn run(mut self, cancelled: impl Future) {
        let params = &self.request["params"];
        let steps = params["arguments"].get("steps").unwrap_or(&params["_meta"][STEPS_KEY]);
        let steps: Vec<Step> = serde_json::from_value(steps.clone()).unwrap_or_default();
        let goes_on = steps.iter().any(|step| matches!(step, Step::IgnoreCancel));
        let (protocol, out) = (self.protocol, self.out);
        let text = self.text[..self.text.floor_char_boundary(1024)].to_owned();
        protocol.ledger.record(Event::Ran(text.clone()));

        let mut work = pin!(async {
            for step in steps {
                if let Break(frame) = self.run_step(step).await {
                    return frame;
                }
            }
            self.default_result()
        });
        let frame = tokio::select! {
            biased;
            frame = &mut work => frame,
            _ = cancelled => {
                protocol.ledger.record(Event::Cancelled(text.clone()));
                if !goes_on {
                    return;
                }
                work.await
            }
        };
        let _ = out.send(match frame {
            Frame::Reply(reply) if protocol.script().has(Quirk::Batches) => {
                Frame::Reply(format!("[{reply}]"))
            }
            frame => frame,
        });
        protocol.ledger.record(Event::Finished(text));
    }

    async fn run_step(&mut self, step: Step) -> ControlFlow<Frame> {
        let id = &self.request["id"];
        match step {
            Step::Sleep(ms) => tokio::time::sleep(Duration::from_millis(ms)).await,
            Step::Gate(gate) => self.protocol.wait_at_gate(&gate).await,
            Step::Progress => self.report_progress(self.text.clone()),
            Step::ProgressUntil(gate) => {
                while !self.protocol.is_open(&gate) {
                    self.report_progress(self.text.clone());
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
            Step::ProgressFlood(count) => {
                (0..count).for_each(|_| self.report_progress("x".repeat(1024)));
            }
            Step::Ask(method, params) => return self.ask(&method, params).await,
            Step::Log(level) => self.log(&level),
            Step::ListChanged(list) => self.protocol.announce_change(&list),
            Step::Updated(uri) => self.protocol.announce_update(&uri),
            Step::Stderr(line, times) => eprint!("{}", format!("{line}\n").repeat(times)),
            Step::Emit(text) => drop(self.out.send(Frame::Message(text))),
            Step::Suspend => drop(self.out.send(Frame::Suspend)),
            Step::IgnoreCancel => {}
            Step::Result(result) => return Break(self.reply(result)),
            Step::Reply(text) => {
                let text = text.replace("$ID", &id.to_string());
                return Break(Frame::Reply(text.replace("$MEBIBYTE", &"x".repeat(1 << 20))));
            }
            Step::Error(code) => return Break(Frame::Reply(error(id, code, &self.text))),
            Step::Fill(bytes) => {
                let text = "x".repeat(bytes);
                return Break(
                    self.reply(format!(r#"{{"content":[{{"type":"text","text":"{text}"}}]}}"#)),
                );
            }
            Step::Task => return Break(self.start_task(None)),
            Step::AskingTask(method, params) => {
                return Break(self.start_task(Some(json!({"method": method, "params": params}))));
            }
            Step::ReplyEarly => drop(self.out.send(self.default_result())),
            Step::Endless => {
                let start = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"text":""#);
                return Break(Frame::Endless(start));
            }
            Step::HangUp => return Break(Frame::HangUp),
            Step::Status(status) => return Break(Frame::Status(status)),
            Step::Die => return Break(Frame::Die),
            Step::DieOnce => {
                if File::create_new(
                    self.protocol.dir.join(format!("died-{}", self.text.replace('/', "-"))),
                )
                .is_ok()
                {
                    return Break(Frame::Die);
                }
            }
        }
        Continue(())
    }

    fn reply(&self, result: impl ToString) -> Frame {
        Frame::Reply(self.protocol.reply(&self.request["id"], &result.to_string()))
    }

    fn report_progress(&mut self, message: String) {
        if let Some(token) = self.request["params"]["_meta"].get("progressToken") {
            self.progress += 1;
            let params =
                json!({"progressToken": token, "progress": self.progress, "message": message});
            send(self.out, json!({"method": "notifications/progress", "params": params}));
        }
    }

    fn log(&self, level: &str) {
        let asked = self.request["params"]["_meta"].get("io.modelcontextprotocol/logLevel");
        if self.protocol.script().era == Era::Legacy || asked.is_some() {
            let params = json!({"level": level, "data": self.text});
            send(self.out, json!({"method": "notifications/message", "params": params}));
        }
    }

    async fn ask(&mut self, method: &str, params: Value) -> ControlFlow<Frame> {
        let script = self.protocol.script();
        let key = format!("q{}", self.questions);
        self.questions += 1;
        if script.era == Era::Modern {
            if self.questions <= self.answers.len() {
                return Continue(());
            }
            return Break(self.reply(json!({
                "resultType": "input_required",
                "inputRequests": {key: {"method": method, "params": params}},
                "requestState": json!(self.answers).to_string(),
            })));
        }
        let id = json!(format!("{key}-of-{}", self.request["id"]));
        let (asker, answer) = oneshot::channel();
        let listening = {
            let mut state = self.peer.state.lock();
            state.questions.insert(id.to_string(), asker);
            state.listening.clone().filter(|_| script.has(Quirk::AsksOnListeningStream))
        };
        let question = json!({"id": id, "method": method, "params": params});
        send(listening.as_ref().unwrap_or(self.out), question);
        if let Ok(answer) = answer.await {
            let refusal = || json!({"error": answer["error"]});
            self.answers.push(answer.get("result").cloned().unwrap_or_else(refusal));
        }
        Continue(())
    }

    fn start_task(&self, question: Option<Value>) -> Frame {
        let era = self.protocol.script().era;
        let mut tasks = self.protocol.tasks.lock();
        let id = format!("task-{}", tasks.len());
        let task = lists::task(era, &id, "working");
        tasks.insert(id, Task { text: self.text.clone(), question });
        self.reply(match era {
            Era::Legacy => json!({"task": task}),
            Era::Modern => merged(task, json!({"resultType": "task"})),
        })
    }

    /// The result of a call whose steps gave none: its text, and a report of who served it and how
    /// its questions were answered.
    fn default_result(&self) -> Frame {
        let script = self.protocol.script();
        let params = &self.request["params"];
        let report = json!({
            "server": script.name,
            "pid": std::process::id(),
            "tool": params["name"],
            "session": self.peer.name,
            "answers": self.answers,
        });
        let text = json!({"type": "text", "text": self.text});
        match self.request.method() {
            "prompts/get" => self.reply(
                json!({"messages": [{"role": "user", "content": text}], "structuredContent": report}),
            ),
            "resources/read" if self.text.ends_with("/missing") => {
                let code = if script.era == Era::Legacy { -32002 } else { -32602 };
                Frame::Reply(error(&self.request["id"], code, "Resource not found"))
            }
            "resources/read" => {
                let text = format!("{} has {}", script.name, self.text);
                let contents = json!([{"uri": self.text, "text": text}]);
                let result = json!({"contents": contents, "structuredContent": report});
                self.reply(merged(result, lists::cache_hints(&script)))
            }
            _ if script.era == Era::Legacy && params.get("task").is_some() => self.start_task(None),
            _ => self.reply(json!({"content": [text], "structuredContent": report})),
        }
    }
}
