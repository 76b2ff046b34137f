//! How much memory a server's processes hold, for `mcpool status`.

/// A process: its id, its parent's id, and its resident memory in KiB.
type Process = [u64; 3];

/// A snapshot of the machine's processes. It is empty where they cannot be listed.
pub struct Processes(Vec<Process>);

impl Processes {
    #[cfg(target_os = "linux")]
    pub fn now() -> Self {
        let process = |folder: std::fs::DirEntry| {
            let status = std::fs::read_to_string(folder.path().join("status")).ok()?;
            let field = |name| {
                let line = status.lines().find_map(|line| line.strip_prefix(name))?;
                line.split_whitespace().next()?.parse().ok()
            };
            Some([folder.file_name().to_str()?.parse().ok()?, field("PPid:")?, field("VmRSS:")?])
        };
        Self(
            std::fs::read_dir("/proc")
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(process)
                .collect(),
        )
    }

    #[cfg(not(target_os = "linux"))]
    pub fn now() -> Self {
        let output =
            std::process::Command::new("ps").args(["-A", "-o", "pid=,ppid=,rss="]).output();
        let text = output.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
        let process = |line: &str| {
            Vec::from_iter(line.split_whitespace().filter_map(|it| it.parse().ok())).try_into().ok()
        };
        Self(text.unwrap_or_default().lines().filter_map(process).collect())
    }

    /// The resident bytes of a process and its descendants, since `npx` is only the server's parent.
    pub fn bytes_of(&self, pid: u64) -> Option<u64> {
        let (mut tree, mut next) = (vec![self.0.iter().find(|it| it[0] == pid)?], 0);
        while let Some(parent) = tree.get(next).filter(|_| next < self.0.len()).map(|it| it[0]) {
            tree.extend(self.0.iter().filter(|it| it[1] == parent));
            next += 1;
        }
        Some(tree.iter().map(|it| it[2] * 1024).sum())
    }
}
