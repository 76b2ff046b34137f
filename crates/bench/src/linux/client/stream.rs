//! The long-lived stream on which a client gets notifications.

use anyhow::{Context, Result, ensure};
use http::{Method, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::super::echo::Era;
use super::super::process::PATIENCE;
use super::Client;

pub struct Stream {
    body: Incoming,
    /// Keeps the connection open.
    _client: Client,
}

impl Client {
    /// Turns the connection into a stream of notifications about the tools and one resource.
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
                (Method::POST, self.build_request("subscriptions/listen", None, &params)?)
            }
        };
        let mut request = Request::builder().method(method).uri(&self.path).body(body.into())?;
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        let (response, era) = (self.sender.send_request(request).await?, self.era);
        ensure!(response.status().is_success(), "HTTP {}", response.status());
        let mut stream = Stream { body: response.into_body(), _client: self };
        if era == Era::Modern {
            stream.read_until(uri).await?;
        }
        Ok(stream)
    }
}

impl Stream {
    /// Reads until the stream has carried `text`.
    pub async fn read_until(&mut self, text: &str) -> Result<()> {
        let reading = async {
            let mut received = Vec::new();
            while memchr::memmem::find(&received, text.as_bytes()).is_none() {
                let frame = self.body.frame().await.context("the stream ended")??;
                received.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, reading).await.with_context(|| format!("no {text} came"))?
    }
}
