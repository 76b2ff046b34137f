//! Asks the person at the terminal for a call's approvals and for answers to a server's questions.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use mcpool::internal::calls::SchemaValidator;
use mcpool::internal::text::printable;
use mcpool::{Approver, BoxError, CallContext, Elicitation, Elicited, Elicitor, async_trait};
use serde_json::{Map, Value};
use tokio::sync::{Mutex, mpsc};

use crate::output::{note, sanitize};

/// The [`Elicitor`] and [`Approver`] of `mcpool call`.
#[derive(Clone)]
pub struct Terminal {
    can_ask: bool,
    approves_all: bool,
    /// The URLs under which the user's own gateways serve their pages.
    gateway_urls: Arc<[String]>,
    /// Locked for a whole dialogue, since a server may ask several questions at once.
    input: Arc<Mutex<StdinLines>>,
}

/// The lines of stdin, which is not touched until there is a question.
#[derive(Default)]
struct StdinLines(Option<mpsc::Receiver<String>>);

impl Terminal {
    pub fn new(reads_any_stdin: bool, approves_all: bool, gateway_urls: Vec<String>) -> Self {
        let can_ask = reads_any_stdin || io::stdin().is_terminal();
        Self { can_ask, approves_all, gateway_urls: gateway_urls.into(), input: Arc::default() }
    }

    /// Whether the URL is the page for one approval on one of the user's own gateways. A server can
    /// write any URL, so its shape alone proves nothing.
    fn is_approval_page(&self, url: &str) -> bool {
        url.rsplit_once("/approve/").is_some_and(|(base, id)| {
            self.gateway_urls.iter().any(|own| own == base)
                && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        })
    }
}

impl StdinLines {
    /// Prompts for one line. Returns `None` at the end of input.
    async fn line(&mut self, prompt: &str) -> Option<String> {
        let _ = write!(io::stderr(), "{prompt} ");
        let lines = self.0.get_or_insert_with(|| {
            let (sender, lines) = mpsc::channel(1);
            // A plain thread: one of the runtime's would hold up the exit until the user pressed
            // Enter.
            std::thread::spawn(move || {
                io::stdin()
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| sender.blocking_send(line))
            });
            lines
        });
        lines.recv().await
    }

    async fn confirm(&mut self, prompt: &str, by_default: bool) -> Option<bool> {
        let prompt = format!("{prompt} {}", if by_default { "[Y/n]" } else { "[y/N]" });
        loop {
            let line = self.line(&prompt).await?;
            if let Some(answer) = yes_or_no(&line).or(line.trim().is_empty().then_some(by_default))
            {
                return Some(answer);
            }
        }
    }

    /// Asks for each field of a form, in `order`, and then for confirmation.
    async fn fill(&mut self, schema: &Value, order: &[String]) -> Option<Elicited> {
        let mut content = Map::new();
        for name in order {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|all| all.contains(&name.as_str().into()));
            let value = self.field(name, &schema["properties"][name], is_required).await?;
            content.extend(value.map(|value| (name.clone(), value)));
        }
        // With no fields, the question is the confirmation, and Enter must not agree to it.
        let (prompt, by_default) =
            if order.is_empty() { ("Agree?", false) } else { ("Send?", true) };
        Some(if self.confirm(prompt, by_default).await? {
            Elicited::Accept(content)
        } else {
            Elicited::Decline
        })
    }

    /// Asks for one field until the value fits its schema. `Some(None)` leaves an optional field
    /// out.
    async fn field(
        &mut self,
        name: &str,
        field: &Value,
        is_required: bool,
    ) -> Option<Option<Value>> {
        if let Some(description) = field["description"].as_str() {
            note(format_args!("  {}", printable(description)));
        }
        let (prompt, validator) = (prompt(name, field, is_required), SchemaValidator::new(field));
        loop {
            let line = self.line(&printable(&prompt)).await?;
            let value = match &field["default"] {
                _ if !line.trim().is_empty() => typed(&line, field),
                Value::Null if is_required => continue,
                Value::Null => return Some(None),
                default => default.clone(),
            };
            match validator.errors(&value).first() {
                Some(fault) => {
                    note(format_args!("  {}", printable(&fault.replace("the arguments", "it"))))
                }
                None => return Some(Some(value)),
            }
        }
    }
}

#[async_trait]
impl Elicitor for Terminal {
    async fn elicit(&self, call: &CallContext, asked: Elicitation) -> Result<Elicited, BoxError> {
        // The call only waits for the operator, and a prompt would keep it from going on.
        if let Elicitation::Url { message, url, .. } = &asked
            && self.is_approval_page(url)
        {
            note(format_args!("{}\n  {}", sanitize(message), printable(url)));
            return Ok(Elicited::Accept(Map::new()));
        }
        let mut input = self.input.lock().await;
        let (Elicitation::Form { message, .. } | Elicitation::Url { message, .. }) = &asked else {
            return Ok(Elicited::Decline);
        };
        note(format_args!("The tool {:?} asks: {}", call.tool, sanitize(message)));
        if !self.can_ask {
            note("There is no terminal to answer at; --ask reads answers from stdin.");
            return Ok(Elicited::Cancel);
        }
        let answer = match &asked {
            Elicitation::Form { schema, order, .. } => input.fill(schema, order).await,
            Elicitation::Url { url, .. } => {
                note(format_args!("  {}", printable(url)));
                let agrees = input.confirm("Will you open this page?", false).await;
                agrees.map(
                    |agrees| if agrees { Elicited::Accept(Map::new()) } else { Elicited::Decline },
                )
            }
            _ => None,
        };
        Ok(answer.unwrap_or(Elicited::Cancel))
    }

    fn takes_urls(&self) -> bool {
        true
    }
}

#[async_trait]
impl Approver for Terminal {
    async fn approve(&self, call: &CallContext) -> Result<bool, BoxError> {
        if self.approves_all {
            return Ok(true);
        } else if !self.can_ask {
            note("This call needs approval, and there is no terminal to ask at; --yes gives it.");
            return Ok(false);
        }
        let mut input = self.input.lock().await;
        note(format_args!(
            "{:?} of the server {:?} needs approval, with these arguments:",
            call.tool, call.server
        ));
        note(format_args!("  {}", printable(&call.arguments)));
        call.reason.iter().for_each(|reason| note(printable(reason)));
        let question = if call.has_run { "It has run. Show its result?" } else { "Run it?" };
        Ok(input.confirm(question, false).await.unwrap_or(false))
    }
}

/// The prompt for a form's field: its title, its type or choices, and its default.
fn prompt(name: &str, field: &Value, is_required: bool) -> String {
    let item = field.get("items").unwrap_or(field);
    let titled = ["oneOf", "anyOf"].into_iter().filter_map(|key| item[key].as_array()).flatten();
    let titled = titled.map(|choice| (&choice["const"], &choice["title"]));
    let listed = item["enum"].as_array().into_iter().flatten().enumerate();
    let listed = listed.map(|(at, value)| (value, &item["enumNames"][at]));
    let show = |(value, title): (&Value, &Value)| match (value.as_str()?, title.as_str()) {
        (value, Some(title)) => Some(format!("{value} for {title}")),
        (value, None) => Some(value.to_owned()),
    };
    let choices: Vec<String> = listed.chain(titled).filter_map(show).collect();
    let mut facts = vec![match field["type"].as_str().unwrap_or("string") {
        "array" => format!("any of {}, with commas", choices.join(" | ")),
        _ if !choices.is_empty() => choices.join(" | "),
        "boolean" => "yes | no".to_owned(),
        kind => field["format"].as_str().unwrap_or(kind).to_owned(),
    }];
    match &field["default"] {
        Value::Null if is_required => {}
        Value::Null => facts.push("optional".to_owned()),
        default => facts.push(format!("default {default}")),
    }
    format!("{} ({}):", field["title"].as_str().unwrap_or(name), facts.join("; "))
}

/// Parses a line as the field's type. A line that does not parse stays a string, which validation
/// then refuses.
fn typed(line: &str, field: &Value) -> Value {
    let parsed = match field["type"].as_str() {
        Some("boolean") => yes_or_no(line).map(Value::from),
        Some("integer" | "number") => line.trim().parse().ok().map(Value::Number),
        Some("array") => Some(line.split(',').map(str::trim).collect()),
        _ => None,
    };
    parsed.unwrap_or_else(|| line.into())
}

fn yes_or_no(line: &str) -> Option<bool> {
    match line.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}
