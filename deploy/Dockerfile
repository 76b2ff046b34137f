# From the root of the checkout: docker build -f deploy/Dockerfile -t mcpool .
# With `--target launchers`, the image also has Node and uv, which most local servers need.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --profile dist --path crates/cli --root /out

FROM debian:bookworm-slim AS base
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

FROM node:22-bookworm-slim AS node

FROM base AS launchers
USER root
COPY --from=node /usr/local/ /usr/local/
RUN apt-get update \
    && apt-get install -y --no-install-recommends git python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv \
    && ln -s /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/
USER 10001

# The last stage is the default.
FROM base
