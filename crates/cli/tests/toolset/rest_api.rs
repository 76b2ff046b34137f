//! An HTTP server that stands in for a REST API or a model hub, and records its requests.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub struct RestApi {
    pub url: String,
    requests: Arc<Mutex<Vec<Request<Bytes>>>>,
    _server: JoinSet<()>,
}

impl RestApi {
    pub async fn new(
        answer: impl Fn(&Request<Bytes>) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let shared = Arc::new((answer, requests.clone()));
        let service = service_fn(move |request: Request<Incoming>| {
            let shared = shared.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
                let response = shared.0(&request);
                shared.1.lock().unwrap().push(request);
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let mut server = JoinSet::new();
        server.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
        Self { url, requests, _server: server }
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

pub fn response(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Bytes> {
    let start = Response::builder().status(status);
    headers
        .iter()
        .fold(start, |all, (name, value)| all.header(*name, *value))
        .body(body.into())
        .unwrap()
}
