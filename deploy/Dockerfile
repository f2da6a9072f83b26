# From the repository's root:
#   docker build -f deploy/Dockerfile -t skillgate .
#   docker build -f deploy/Dockerfile -t skillgate-agents --target agents .

# The binary links to the builder's glibc, so neither of the other two may have an older one. These are all Debian 13.
ARG RUST_IMAGE=rust:1.95-trixie
ARG NODE_IMAGE=node:24-trixie-slim
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# A new volume takes the mode of the folder that it covers, so any user can write the two folders made here.
# The caches keep the compiled dependencies. Cargo goes by file times, so the sources are touched: the cache may be
# from a newer checkout.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    find proto services -type f -exec touch {} + \
    && cargo build --release --locked --package skillgate \
    && install -D target/release/skillgate /out/usr/local/bin/skillgate \
    && install -D -m 644 LICENSE /out/usr/share/doc/skillgate/LICENSE \
    && install -d -m 1777 /out/workspace /out/volumes \
    && mkdir /data

# For sessions' pods, and for gateways that run agents, shells, toolsets or clones themselves.
FROM ${NODE_IMAGE} AS agents
ARG QWEN_CODE_VERSION=0.24.4
# Debian keeps only the newest version of a package, so a pinned one would vanish.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git procps ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && npm install --global --no-audit --no-fund "@qwen-code/qwen-code@${QWEN_CODE_VERSION}" \
    && npm cache clean --force \
    && groupadd --gid 65532 nonroot \
    && useradd --uid 65532 --gid 65532 --no-log-init --create-home --shell /bin/bash nonroot
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /data /var/lib/skillgate
VOLUME /var/lib/skillgate
USER 65532:65532
WORKDIR /workspace
ENV HOME=/home/nonroot SKILLGATE_HOSTNAME=0.0.0.0 SKILLGATE_DATA=/var/lib/skillgate
EXPOSE 4170
HEALTHCHECK --interval=10s --timeout=5s CMD ["skillgate", "health"]
# tini reaps the processes that agents leave behind.
ENTRYPOINT ["tini", "--", "skillgate"]
CMD ["serve"]

# The default: the binary and root certificates, with no shell.
FROM ${RUNTIME_IMAGE} AS minimal
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /data /var/lib/skillgate
VOLUME /var/lib/skillgate
USER 65532:65532
WORKDIR /workspace
ENV HOME=/home/nonroot SKILLGATE_HOSTNAME=0.0.0.0 SKILLGATE_DATA=/var/lib/skillgate
EXPOSE 4170
HEALTHCHECK --interval=10s --timeout=5s CMD ["skillgate", "health"]
ENTRYPOINT ["skillgate"]
CMD ["serve"]
