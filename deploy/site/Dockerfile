# A gateway image. From the repository's root:
#   docker build -f deploy/site/Dockerfile -t liftwatch .
# For a GPU, on the CUDA release that onnxruntime-gpu was built for (13 for release 1.32), add:
#   --build-arg EXTRA=gpu --build-arg BASE=nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
ARG EXTRA=cpu
WORKDIR /source
COPY pyproject.toml README.md ./
COPY deploy deploy
COPY edge_runtime edge_runtime
COPY export export
COPY training training
RUN python3 -m venv /opt/liftwatch && /opt/liftwatch/bin/pip install --no-cache-dir ".[${EXTRA}]"

FROM python
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin liftwatch \
    && install -d -o liftwatch -m 0700 /var/lib/liftwatch
COPY --from=build /opt/liftwatch /opt/liftwatch
USER 10001
VOLUME /var/lib/liftwatch
ENTRYPOINT ["/opt/liftwatch/bin/liftwatch"]
CMD ["serve", "--config", "/etc/liftwatch/gateway.toml"]
