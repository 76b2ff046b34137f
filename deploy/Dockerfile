# From the root of the checkout: docker build -f deploy/Dockerfile -t mcpool .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --profile dist --path crates/cli --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home mcpool \
    && install -d -o mcpool -g mcpool -m 700 /var/lib/mcpool
COPY --from=build /out/bin/mcpool /usr/local/bin/mcpool
USER 10001
WORKDIR /home/mcpool
ENV MCPOOL_HOME=/var/lib/mcpool
VOLUME /var/lib/mcpool
EXPOSE 7411
ENTRYPOINT ["mcpool"]
CMD ["serve", "--listen", "0.0.0.0:7411", "--config", "/etc/mcpool/config.yaml"]
