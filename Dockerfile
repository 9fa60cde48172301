FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin doorward

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --create-home doorward \
    && install -d -o doorward -m 0700 /var/lib/doorward /var/lib/doorward-key
COPY --from=build /src/target/release/doorward /usr/local/bin/
USER doorward
WORKDIR /etc/doorward
ENV DOORWARD_DATA=/var/lib/doorward DOORWARD_LISTEN=0.0.0.0:7373
VOLUME /var/lib/doorward
EXPOSE 7373
HEALTHCHECK --interval=10s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7373/healthz"]
ENTRYPOINT ["doorward"]
CMD ["serve"]
