//! `mcpool policy`: tries the rules on a sample call, or clears rule state.

use http::Method;
use mcpool::internal::calls::ListKind;
use mcpool::internal::text::printable;
use mcpool::{Agent, Config, Error, Pool};
use mcpool_policy::internal::{Explainer, Explanation, Sample, split_rule_name};
use mcpool_policy::{Policy, StateOwner};
use mcpool_wire::json;

use super::agent::with_agent;
use super::call::{arguments, find};
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::gateway_client::{AdminClient, path_segment};
use crate::output::{note, print, print_json, print_table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Explain how the rules would decide a call, without making the call
    Test(Box<Test>),
    /// Clear the labels and counters of a principal, a session, a user or the agent
    Reset(Reset),
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Reset {
    /// The principal whose labels and counters to clear
    #[arg(long, default_value = "local")]
    principal: String,
    /// The id of a session that was created through the API
    #[arg(long)]
    session: Option<String>,
    /// A user, for what rules with `scope: user` have set
    #[arg(long)]
    user: Option<String>,
    /// `agent`, for what rules with `scope: agent` have set
    #[arg(long, value_parser = ["agent"])]
    scope: Option<String>,
}

#[derive(clap::Args)]
pub struct Test {
    /// The tool, prompt or resource, as <server>__<name or URI>; or a tool as `mcpool tools` names it
    name: String,
    /// key=value pairs, whose values are JSON or else text; or one JSON object
    #[arg(value_name = "ARGUMENTS")]
    arguments: Vec<String>,
    /// What the name refers to
    #[arg(long, default_value = "tool", value_parser = ["tool", "prompt", "resource"])]
    kind: String,
    /// The calling principal [default: local]
    #[arg(long)]
    principal: Option<String>,
    /// The user that the caller acts for
    #[arg(long)]
    user: Option<String>,
    /// The claims of the caller's JWT
    #[arg(long, value_name = "JSON", value_parser = object)]
    claims: Option<String>,
    /// The tool's annotations [default: those that its server lists, if they matter]
    #[arg(long, value_name = "JSON", value_parser = object)]
    annotations: Option<String>,
    /// A label that the session has; repeat the flag for several
    #[arg(long)]
    label: Vec<String>,
    /// A counter of the session; repeat the flag for several
    #[arg(long, value_name = "NAME=COUNT", value_parser = counter)]
    counter: Vec<(String, i64)>,
    /// The call's result, as text or as a JSON object
    #[arg(long)]
    result: Option<String>,
    /// Exit with 1 unless this is the decision
    #[arg(long, value_parser = ["allow", "deny", "ask"])]
    expect: Option<String>,
}

/// Checks that `text` is a JSON object, and returns it trimmed.
fn object(text: &str) -> Result<String, String> {
    json::validate(text.as_bytes(), 128).map_err(|error| error.to_string())?;
    Some(text.trim().to_owned())
        .filter(|it| it.starts_with('{'))
        .ok_or_else(|| "it must be a JSON object".to_owned())
}

fn counter(text: &str) -> Result<(String, i64), &'static str> {
    let parts = text
        .rsplit_once('=')
        .and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)));
    parts.ok_or("write it like sent=3")
}

pub async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Test(args) => test(context, &args).await,
        Command::Reset(args) => reset(context, args).await,
    }
}

/// Runs `mcpool policy test`. A tool or a prompt is looked up in its server's list, so that a
/// misspelt name is an error, and so that the rules see the definition.
async fn test(context: &Context, args: &Test) -> Outcome {
    let (config, agent) = (context.read_config()?, context.agent_name());
    let spec = config.agent(agent).ok_or_else(|| Error::UnknownAgent(agent.to_owned()))?;
    let explainer = Explainer::new(&config, agent, spec)?;
    let named = split_rule_name(&config, spec, &args.name);
    let list = match (&*args.kind, named) {
        ("tool", _) => ListKind::Tools,
        ("prompt", Some(_)) => ListKind::Prompts,
        (_, Some((server, is_trusted, name))) => {
            config.diagnostics().iter().for_each(note);
            let subject = Sample { server, is_trusted, name, ..Sample::default() };
            return explain(context, args, &explainer, subject);
        }
        (_, None) => {
            let fault = format!("{:?} does not begin with a server's name and __", args.name);
            return Err(CliError::Usage(fault));
        }
    };
    let is_tool = list == ListKind::Tools;
    let needs_definition = |is_trusted: bool| {
        is_tool && args.annotations.is_none() && (!is_trusted || explainer.reads_annotations())
    };
    let look_up = async |agent: &Agent| {
        let for_user = args.user.as_deref().map(|user| agent.for_user(user));
        let agent = for_user.as_ref().unwrap_or(agent);
        let route = match named {
            None => find(agent, &args.name).await?,
            Some((server, is_trusted, name)) => {
                match agent.route_within(server, list, name).await {
                    Ok(route) => route,
                    Err(Error::Failed(failure)) if !needs_definition(is_trusted) => {
                        note(format_args!("The name and the types are not checked. {failure}"));
                        let subject = Sample { server, is_trusted, name, ..Sample::default() };
                        return explain(context, args, &explainer, subject);
                    }
                    Err(Error::UnknownTool(_) | Error::UnknownServer(_)) if is_tool => {
                        find(agent, &args.name).await?
                    }
                    Err(Error::UnknownTool(_)) => {
                        return Err(CliError::Usage(format!("there is no prompt {:?}", args.name)));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        };
        for warning in explainer.unmatched_patterns(agent)? {
            note(format_args!("warning: {warning}"));
        }
        let (server, is_trusted, name) = (route.server(), route.is_trusted(), route.name());
        let definition = route.item().map(|item| &item.raw()[..]);
        let subject = Sample { server, is_trusted, name, definition, ..Sample::default() };
        explain(context, args, &explainer, subject)
    };
    with_agent(context, look_up).await
}

/// Evaluates the rules on `subject` with the details in `args`, and prints the explanation.
fn explain(context: &Context, args: &Test, explainer: &Explainer, subject: Sample) -> Outcome {
    let given = args.annotations.as_ref().map(|annotations| {
        json::with(subject.definition.unwrap_or(b"{}"), "annotations", Some(annotations.as_bytes()))
    });
    let schema =
        subject.definition.and_then(|tool| json::get(tool, "inputSchema")).unwrap_or(b"{}");
    let arguments = arguments(&args.arguments, schema)?;
    let arguments = object(&String::from_utf8_lossy(&arguments))
        .map_err(|fault| CliError::Usage(format!("the arguments: {fault}")))?;
    let as_result = |text: &String| {
        object(text).unwrap_or_else(|_| {
            serde_json::json!({"content": [{"type": "text", "text": text}]}).to_string()
        })
    };
    let result = args.result.as_ref().map(as_result);
    let explanation = explainer.explain(&Sample {
        kind: &args.kind,
        definition: given.as_deref().or(subject.definition),
        arguments: arguments.as_bytes(),
        principal: args.principal.as_deref(),
        user: args.user.as_deref(),
        claims: args.claims.as_ref().map(String::as_bytes),
        labels: &args.label,
        counters: &args.counter,
        result: result.as_ref().map(String::as_bytes),
        ..subject
    });
    if context.options.json {
        print_json(&explanation)?
    } else {
        show(&explanation, &arguments)?
    }
    match args.expect.as_ref().filter(|expected| *expected != explanation.decision) {
        Some(expected) => Err(CliError::Failed(format!(
            "the decision is {}, not {expected}",
            explanation.decision
        ))),
        None => Ok(()),
    }
}

fn show(explanation: &Explanation, given: &str) -> Outcome {
    let Explanation { decision, rule, reason, approver, .. } = explanation;
    let mut headline = (*decision).to_owned();
    headline.extend(approver.map(|approver| format!(" the {approver}")));
    headline.extend((explanation.phase == "result").then_some(" on the result"));
    headline += &rule
        .as_ref()
        .map_or(": no rule objects".to_owned(), |rule| format!(", by the rule {rule}"));
    headline.extend(reason.as_ref().map(|reason| format!(": {reason}")));
    let lines = [
        Some(headline),
        (!explanation.listed)
            .then(|| "It is not listed, since no call to it could pass.".to_owned()),
        explanation
            .arguments
            .as_ref()
            .filter(|it| it.get() != given)
            .map(|it| format!("The server gets {it}")),
        explanation.result.as_ref().map(|it| format!("The caller gets {it}")),
    ];
    lines.iter().flatten().try_for_each(|line| print(printable(line)))?;
    if !explanation.rules.is_empty() {
        print("")?;
        let rows = explanation.rules.iter().map(|step| {
            [step.level, &step.name, if step.matched { "yes" } else { "no" }, &step.detail]
                .map(str::to_owned)
        });
        print_table(["LEVEL", "RULE", "MATCH", "EFFECT"], rows)?;
    }
    Ok(())
}

/// Runs `mcpool policy reset`. A running gateway caches rule state in memory, so the reset goes
/// through that gateway if there is one.
async fn reset(context: &Context, args: Reset) -> Outcome {
    let agent = context.agent_name();
    let (key, id, owner) = match args {
        Reset { session: Some(id), .. } => ("session", id.clone(), StateOwner::Session(id)),
        Reset { user: Some(name), .. } => ("user", name.clone(), StateOwner::User(name)),
        Reset { scope: Some(scope), .. } => ("scope", scope, StateOwner::Agent),
        Reset { principal, .. } => {
            ("principal", principal.clone(), StateOwner::Principal(principal))
        }
    };
    match AdminClient::find(&context.home)? {
        Some(gateway) => {
            let path =
                format!("/v1/agents/{}/labels?{key}={}", path_segment(agent), path_segment(&id));
            gateway.request(Method::DELETE, &path, None).await?;
        }
        None => {
            let policy =
                Policy::builder().store(context.store()?).attach(&Pool::new(Config::default()))?;
            policy.clear_rule_state(agent, Some(&owner)).await?;
        }
    }
    note(format_args!("The {key} {} has no labels or counters now.", printable(&id)));
    Ok(())
}
