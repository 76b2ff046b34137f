//! The progress bar for the download of a model. It draws nothing unless stderr is a terminal.

use indicatif::{ProgressBar, ProgressStyle};
use mcpool::Download;
use parking_lot::Mutex;

const TEMPLATE: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {eta}";

/// A handler for `PoolBuilder::on_download`.
pub fn handler() -> impl Fn(Download<'_>) + Send + Sync {
    let shown = Mutex::new(None);
    move |download| {
        let mut shown = shown.lock();
        if download.has_ended {
            return shown.take().iter().for_each(ProgressBar::finish_and_clear);
        }
        let bar = shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(TEMPLATE);
            ProgressBar::no_length()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        bar.set_message(format!("{} {}", download.model, download.file));
        bar.set_length(download.total.unwrap_or(download.received));
        bar.set_position(download.received);
    }
}
