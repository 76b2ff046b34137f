//! A client's standing stream.

use anyhow::{Context, Result, ensure};
use http::{Method, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::super::echo::Era;
use super::super::process::PATIENCE;
use super::Client;

pub struct Stream {
    body: Incoming,
    /// Dropping it closes the connection.
    _client: Client,
}

impl Client {
    /// Turns the connection into a stream that hears of changes to the tools and to one resource.
    pub async fn listen(mut self, uri: &str) -> Result<Stream> {
        let (method, (headers, body)) = match self.era {
            Era::Legacy => {
                let params = format!(r#""uri":"{uri}""#);
                let subscribed = self.request("resources/subscribe", None, &params).await?;
                super::check::succeeded(&subscribed.message, self.id)?;
                (Method::GET, (self.headers.clone(), String::new()))
            }
            Era::Modern => {
                let filter =
                    format!(r#""toolsListChanged":true,"resourceSubscriptions":["{uri}"]"#);
                let params = format!(r#""notifications":{{{filter}}}"#);
                (Method::POST, self.compose("subscriptions/listen", None, &params)?)
            }
        };
        let mut request = Request::builder().method(method).uri(&self.path).body(body.into())?;
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        let (response, era) = (self.sender.send_request(request).await?, self.era);
        ensure!(response.status().is_success(), "HTTP {}", response.status());
        let mut stream = Stream { body: response.into_body(), _client: self };
        if era == Era::Modern {
            stream.hear(uri).await?;
        }
        Ok(stream)
    }
}

impl Stream {
    /// Reads until `text` comes.
    pub async fn hear(&mut self, text: &str) -> Result<()> {
        let reading = async {
            let mut heard = Vec::new();
            while memchr::memmem::find(&heard, text.as_bytes()).is_none() {
                let frame = self.body.frame().await.context("the stream ended")??;
                heard.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, reading).await.with_context(|| format!("no {text} came"))?
    }
}
