//! What each service manager is given: a file, and the commands that start and stop the service.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::error::{CliError, Outcome};

const NAME: &str = "mcpool";

/// What to run, and for whom.
pub struct Service {
    /// The program and its arguments.
    pub line: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub user_home: PathBuf,
    /// mcpool's state folder.
    pub state: PathBuf,
    pub user: String,
}

pub struct Definition {
    pub path: PathBuf,
    pub text: String,
    pub start: Vec<Vec<String>>,
    pub stop: Vec<Vec<String>>,
}

impl Definition {
    /// The file's content. The task scheduler reads only UTF-16.
    pub fn bytes(&self) -> Vec<u8> {
        match self.path.extension().is_some_and(|it| it == "xml") {
            true => [0xfeff]
                .into_iter()
                .chain(self.text.encode_utf16())
                .flat_map(u16::to_le_bytes)
                .collect(),
            false => self.text.clone().into(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Manager {
    Systemd,
    Launchd,
    TaskScheduler,
}

impl Manager {
    pub fn of(os: &str) -> Option<Self> {
        match os {
            "linux" => Some(Self::Systemd),
            "macos" => Some(Self::Launchd),
            "windows" => Some(Self::TaskScheduler),
            _ => None,
        }
    }

    pub fn define(self, service: &Service) -> Outcome<Definition> {
        let mut texts = service.line.iter().chain(service.variables.values());
        if texts.any(|text| text.contains(char::is_control)) {
            return Err(CliError::Usage(
                "a path or a variable has a control character; remove it".into(),
            ));
        }
        Ok(match self {
            Self::Systemd => systemd(service),
            Self::Launchd => launchd(service),
            Self::TaskScheduler => scheduled_task(service),
        })
    }

    /// What a person should know after installing.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Systemd => {
                "Its log: journalctl --user -u mcpool. To keep it after you log out: loginctl enable-linger."
            }
            Self::Launchd => "Its log is service.log in mcpool's state folder.",
            Self::TaskScheduler => {
                "It gets your account's variables and not this shell's: set any MCPOOL_* with setx."
            }
        }
    }
}

fn lines<const N: usize>(program: &[&str], lines: [&[&str]; N]) -> Vec<Vec<String>> {
    lines.map(|rest| program.iter().chain(rest).map(|word| (*word).to_owned()).collect()).into()
}

fn systemd(service: &Service) -> Definition {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
    };
    // The `:` before the program turns the expansion of variables off.
    let line = Vec::from_iter(service.line.iter().map(|word| quoted(word))).join(" ");
    let variables =
        service.variables.iter().map(|(name, value)| quoted(&format!("{name}={value}")));
    let variables = String::from_iter(variables.map(|it| format!("Environment={it}\n")));
    // Only the gateway gets SIGTERM, so that its servers can finish their calls. A wrong config, for
    // which it exits with 2, does not mend itself.
    let text = format!(
        "[Unit]\nDescription=mcpool MCP gateway\n\n[Service]\nType=exec\nExecStart=:{line}\n{variables}\
         Restart=on-failure\nRestartSec=2\nRestartPreventExitStatus=2\nKillMode=mixed\nOOMPolicy=continue\n\n\
         [Install]\nWantedBy=default.target\n"
    );
    let named = service.variables.get("XDG_CONFIG_HOME").map(PathBuf::from);
    let config = named.filter(|it| it.has_root()).unwrap_or(service.user_home.join(".config"));
    let systemctl = ["systemctl", "--user"];
    Definition {
        path: config.join("systemd/user/mcpool.service"),
        text,
        start: lines(&systemctl, [&["daemon-reload"], &["enable", "--now", NAME]]),
        stop: lines(&systemctl, [&["disable", "--now", NAME]]),
    }
}

fn xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn launchd(service: &Service) -> Definition {
    let string = |text: &str| format!("<string>{}</string>", xml(text));
    let line = String::from_iter(service.line.iter().map(|word| string(word)));
    let variables = service
        .variables
        .iter()
        .map(|(name, it)| format!("<key>{}</key>{}", xml(name), string(it)));
    let (variables, home) =
        (String::from_iter(variables), string(&service.user_home.to_string_lossy()));
    let log = string(&service.state.join("service.log").to_string_lossy());
    let text = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key><string>{NAME}</string>
<key>ProgramArguments</key><array>{line}</array>
<key>EnvironmentVariables</key><dict>{variables}</dict>
<key>WorkingDirectory</key>{home}
<key>StandardErrorPath</key>{log}
<key>RunAtLoad</key><true/>
<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict></plist>
"#
    );
    let path = service.user_home.join("Library/LaunchAgents/mcpool.plist");
    let domain = format!("gui/{}", service.user);
    Definition {
        start: lines(&["launchctl"], [&["bootstrap", &domain, &path.to_string_lossy()]]),
        stop: lines(&["launchctl"], [&["bootout", &format!("{domain}/{NAME}")]]),
        path,
        text,
    }
}

/// Quotes a word for a Windows command line, where only backslashes before a quote are special.
fn windows_word(word: &str) -> String {
    let doubled = |part: &str| part.to_owned() + &part[part.trim_end_matches('\\').len()..];
    format!("\"{}\"", Vec::from_iter(word.split('"').map(doubled)).join("\\\""))
}

fn scheduled_task(service: &Service) -> Definition {
    let line = xml(&Vec::from_iter(service.line.iter().map(|word| windows_word(word))).join(" "));
    let (user, home) = (xml(&service.user), xml(&service.user_home.to_string_lossy()));
    // The console's host shows no window with `--headless`. The repetition starts a gateway that has
    // failed again, and does nothing while one runs.
    let text = format!(
        r#"<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
<Triggers>
<LogonTrigger><UserId>{user}</UserId></LogonTrigger>
<TimeTrigger><Repetition><Interval>PT1M</Interval></Repetition><StartBoundary>2020-01-01T00:00:00</StartBoundary></TimeTrigger>
</Triggers>
<Principals><Principal id="User"><UserId>{user}</UserId><LogonType>InteractiveToken</LogonType></Principal></Principals>
<Settings>
<MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
<DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
<StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
<ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
</Settings>
<Actions Context="User"><Exec><Command>conhost.exe</Command><Arguments>--headless {line}</Arguments><WorkingDirectory>{home}</WorkingDirectory></Exec></Actions>
</Task>
"#
    );
    let path = service.state.join("service.xml");
    let create = ["/Create", "/F", "/TN", NAME, "/XML", &path.to_string_lossy()];
    Definition {
        start: lines(&["schtasks"], [&create, &["/Run", "/TN", NAME]]),
        stop: lines(&["schtasks"], [&["/End", "/TN", NAME], &["/Delete", "/F", "/TN", NAME]]),
        path: path.clone(),
        text,
    }
}
