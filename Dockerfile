# docker build -t chatdock .
# docker run -p 127.0.0.1:7280:7280 -v chatdock:/data -e CHATDOCK_TOKEN chatdock
FROM rust:1.100-bookworm AS build
RUN rustup target add wasm32-wasip2 && apt-get update && apt-get install -y --no-install-recommends python3
WORKDIR /src
COPY . .
RUN cargo build --release --locked && scripts/notices.py target/release/chatdock >THIRD-PARTY-NOTICES.txt

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system chatdock \
    && install -d -o chatdock -m 700 /data
COPY --from=build /src/target/release/chatdock /usr/local/bin/
COPY --from=build /src/LICENSE-* /src/THIRD-PARTY-NOTICES.txt /usr/share/doc/chatdock/
USER chatdock
# The configuration is /data/chatdock.toml.
ENV CHATDOCK_HOME=/data
VOLUME /data
EXPOSE 7280
ENTRYPOINT ["chatdock"]
CMD ["serve", "--listen", "0.0.0.0:7280"]
