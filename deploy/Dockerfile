# From the top of a checkout:    docker build -f deploy/Dockerfile -t kasen .
# From an unpacked release:      docker build -f deploy/Dockerfile -t kasen --build-arg ORIGIN=release .
ARG ORIGIN=source

FROM rust:1.95-bookworm AS source
WORKDIR /src
COPY . .
RUN cargo xtask dist \
    && mkdir /release \
    && tar -xzf target/dist/kasen-*.tar.gz -C /release --strip-components=1

FROM scratch AS release
COPY . /release

FROM ${ORIGIN} AS origin

FROM debian:bookworm-slim
# curl is for health checks. Kerberos' library is loaded only by a node that uses it.
# The user and the folders are those of Kafka's image. Group 0 is for platforms that choose the user.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --create-home kasen \
    && mkdir -p /etc/kafka/secrets /mnt/shared/config \
    && install -d -o 1000 -g 0 -m 0770 /var/lib/kafka/data
COPY --from=origin /release/kasen /usr/local/bin/
COPY --from=origin /release/LICENSE /release/THIRD-PARTY-NOTICES.txt /usr/share/doc/kasen/
USER 1000:1000
WORKDIR /home/kasen
VOLUME ["/var/lib/kafka/data"]
EXPOSE 9092 8080
ENTRYPOINT ["kasen"]
CMD ["serve", "--container"]
