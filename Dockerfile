# Both are Debian 13, so the program finds the C library that it was linked against.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-trixie
# Holds that library, the CA certificates and the user nonroot, and no shell.
ARG RUN_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /build

# The dependencies, in a layer that outlasts edits to the sources.
COPY Cargo.toml Cargo.lock ./
COPY src/math src/math
RUN echo 'fn main() {}' > src/main.rs \
 && cargo build --release --locked

# Without the touch, cargo would take the empty program for newer than the sources.
COPY src src
RUN touch src/main.rs src/lib.rs \
 && cargo build --release --locked \
 && install -D target/release/decision-router /out/decision-router

# `check` downloads the local model, verifies it and asks it a question.
ARG HF_ENDPOINT
# Another encoder to include, such as multilingual. It is used only if the settings name it.
ARG EXTRA_MODEL
RUN export XDG_CACHE_HOME=/out/cache \
 && /out/decision-router check \
 && if [ -n "${EXTRA_MODEL}" ]; then /out/decision-router check --model "${EXTRA_MODEL}"; fi \
 && chmod -R a+rX /out/cache \
 && mkdir -p /out/data

FROM ${RUN_IMAGE}
COPY --from=build --chown=65532:65532 /out/cache /var/cache
COPY --from=build --chown=65532:65532 /out/data /data
COPY --from=build /out/decision-router /usr/local/bin/decision-router
ENV ROUTER_LISTEN=0.0.0.0:8080 XDG_CACHE_HOME=/var/cache
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# The default store is a file in the working folder. ROUTER_STORE would beat a config file's.
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["decision-router", "health"]
ENTRYPOINT ["decision-router"]
CMD ["serve"]
