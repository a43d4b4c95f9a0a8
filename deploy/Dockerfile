# The `datatask` command, with Git. From the repository's root:
#
#   docker build --file deploy/Dockerfile --tag datatask .

# Any image with Git and CA certificates, or with apt-get to install them.
ARG BASE=debian:bookworm-slim
# It must have a C library that is no newer than that of BASE.
ARG BUILDER=rust:1-bookworm

FROM $BUILDER AS build
COPY . /source
# A context that holds bin/datatask is not compiled.
RUN [ -x /source/bin/datatask ] || cargo install --locked --path /source/datatask-cli --root /source

FROM $BASE
RUN command -v git >/dev/null || { \
        apt-get update \
        && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
        && rm -rf /var/lib/apt/lists/*; }
# SSH refuses to work for a user that has no name.
RUN echo 'datatask:x:10001:10001::/home/datatask:/bin/false' >>/etc/passwd \
    && echo 'datatask:x:10001:' >>/etc/group \
    && install -d -o 10001 -g 10001 /home/datatask /var/lib/datatask /workspace
COPY --from=build /source/bin/datatask /usr/local/bin/
USER 10001:10001
ENV HOME=/home/datatask
WORKDIR /workspace
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/datatask"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
