//! Reading the end of a server's stderr log. Secrets were redacted when the log was written.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use mcpool::Pool;
use mcpool::internal::system::server_log_path;

const LOG_BYTES: u64 = 64 * 1024;

/// The last lines that an agent's server wrote. They are empty if it has no log.
pub(super) async fn read(pool: &Pool, agent: &str, server: &str) -> Result<String, mcpool::Error> {
    let (agent, server) = (pool.agent(agent)?, server.to_owned());
    let folder = pool.log_dir().map(Path::to_owned);
    let reading = tokio::task::spawn_blocking(move || {
        let name = agent.log_name(&server)?;
        Ok(folder.and_then(|it| tail(&server_log_path(&it, &name)).ok()).unwrap_or_default())
    });
    reading.await.unwrap_or_else(|_| Ok(String::new()))
}

/// Reads the last `LOG_BYTES` of a file, from the start of a line.
fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_BYTES)))?;
    file.take(LOG_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.split_once('\n').filter(|_| start > 0).map_or(&*text, |(_, whole)| whole).to_owned())
}
