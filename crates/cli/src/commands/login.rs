//! `mcpool login` and `mcpool logout`.

use std::future::pending;
use std::io::{self, IsTerminal};

use mcpool::internal::text::{decode_text, printable};
use mcpool::{Agent, Login, LoginError, LoginOptions, LoginStep};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::agent::with_agent;
use crate::context::Context;
use crate::error::{CliError, Outcome};
use crate::output::note;

/// The most that is read from stdin: more than any secret or URL needs.
const INPUT_BYTES: u64 = 1024 * 1024;

#[derive(clap::Args)]
pub struct LoginTarget {
    /// The server's name
    server: String,
    /// Act for one user of a server with `share: user`
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: LoginTarget,
    /// Log in by entering a code on another device
    #[arg(long)]
    device: bool,
    /// Print the login URL without opening a browser
    #[arg(long)]
    no_browser: bool,
}

impl LoginTarget {
    /// The agent whose login is meant: `agent` itself, or its view for `--user`.
    fn agent(&self, agent: &Agent) -> Outcome<Agent> {
        let Some(user) = &self.user else { return Ok(agent.clone()) };
        let agent = agent.for_user(&**user);
        if !agent.has_per_user_login(&self.server)? {
            return Err(CliError::Usage(format!(
                "users have no login of their own at {:?}; give it `share: user`, or leave out --user",
                self.server
            )));
        }
        Ok(agent)
    }
}

impl From<LoginError> for CliError {
    fn from(error: LoginError) -> Self {
        match error {
            LoginError::Pool(error) => error.into(),
            LoginError::Settings(_) | LoginError::Input(_) => Self::Usage(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

pub async fn login(context: &Context, args: Args) -> Outcome {
    let server = &args.target.server;
    with_agent(context, async |agent| {
        let options = LoginOptions::default();
        let options = if args.device { options.device() } else { options };
        let login = args.target.agent(agent)?.login_with(server, options).await?;
        match login.step() {
            LoginStep::Visit { url, .. } => {
                note(format_args!("To log in, open\n\n    {url}\n"));
                note("If the browser is on another machine, paste here the address that it ends up at.");
                if !args.no_browser {
                    crate::browser::open(url);
                }
                tokio::select! {
                    outcome = login.wait() => outcome?,
                    outcome = finish_from_stdin(&login) => outcome?,
                }
            }
            LoginStep::EnterCode { url, code, .. } => {
                note(format_args!("To log in, open\n\n    {url}\n\nand enter the code {code}"));
                login.wait().await?;
            }
            LoginStep::GiveSecret => login.finish(&read_secret(server).await?).await?,
            _ => login.wait().await?,
        }
        note(format_args!("Logged in to {}.", printable(server)));
        Ok(())
    })
    .await
}

pub async fn logout(context: &Context, target: LoginTarget) -> Outcome {
    with_agent(context, async |agent| {
        let server = printable(&target.server);
        match target.agent(agent)?.logout(&target.server).await? {
            true => note(format_args!("Logged out of {server}.")),
            false => note(format_args!("There was no login to {server}.")),
        }
        Ok(())
    })
    .await
}

/// Finishes the login with a redirect URL that the user pastes. A wrong paste may be tried again.
/// After the end of input this never returns, which leaves the browser to finish the login.
async fn finish_from_stdin(login: &Login) -> Result<(), LoginError> {
    let mut lines = BufReader::new(tokio::io::stdin().take(INPUT_BYTES)).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        match login.finish(&line).await {
            Err(LoginError::Input(_)) if line.trim().is_empty() => {}
            Err(LoginError::Input(reason)) => note(reason),
            outcome => return outcome,
        }
    }
    pending().await
}

/// Reads a secret from the terminal or from stdin. The command line is no option, since other users
/// can see it.
pub(super) async fn read_secret(server: &str) -> io::Result<String> {
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("The secret for {}: ", printable(server)))?;
        // This read blocks on purpose: the terminal's echo must be restored before the command
        // ends.
        return terminal.read_secure_line();
    }
    let mut secret = Vec::new();
    tokio::io::stdin().take(INPUT_BYTES).read_to_end(&mut secret).await?;
    Ok(decode_text(&secret)?)
}
