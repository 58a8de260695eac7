# From the project's root: docker build -f docker/Dockerfile -t stream-detector .
FROM python:3.11-slim AS base
# Kernels for no CPU in particular, so that those compiled here serve on any node.
ENV NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/dev/shm/kernels \
    PATH=/opt/stream-detector/bin:$PATH \
    PYTHONUNBUFFERED=1

FROM base AS build
COPY . /source
RUN /source/docker/image/install /opt/stream-detector

FROM base
COPY --from=build /opt/stream-detector /opt/stream-detector
ENV STREAM_DETECTOR__METRICS__LISTEN=0.0.0.0:9464
USER 65532:65532
WORKDIR /config
EXPOSE 9464
ENTRYPOINT ["/opt/stream-detector/bin/entrypoint"]
CMD ["run"]
