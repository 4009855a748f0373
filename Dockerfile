# Any image with glibc, and Python 3.15 or newer with its venv module.
ARG BASE=python:3.15-slim
FROM ${BASE}

ENV PATH=/opt/tourwatch/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/kernels \
    OPENBLAS_NUM_THREADS=1 \
    PYTHONUNBUFFERED=1

# Install only the dependencies, using empty packages, so that a source change reuses this layer.
COPY pyproject.toml constraints.txt /src/
RUN cd /src \
    && mkdir -p client/tourwatch models/tourwatch_models server/tourwatch_server \
    && touch README.md \
    && python3 -m venv /opt/tourwatch \
    && pip install --quiet --no-cache-dir --constraint constraints.txt '.[postgres,mqtt]' \
    && pip uninstall --quiet --yes tourwatch

COPY . /src/
RUN pip install --quiet --no-cache-dir --no-deps /src \
    && install /src/scripts/image-entrypoint /opt/tourwatch/bin/ \
    && mkdir /opt/tourwatch/kernels \
    && NUMBA_CACHE_DIR=/opt/tourwatch/kernels image-entrypoint python /src/scripts/compile_kernels.py \
    && chmod -R a+rX /opt/tourwatch/kernels \
    && rm -r /src \
    && install -d -o 10001 -g 10001 /var/lib/tourwatch

USER 10001:10001
WORKDIR /var/lib/tourwatch
EXPOSE 50051 8080
ENTRYPOINT ["image-entrypoint", "tourwatch"]
CMD ["serve", "--listen", "0.0.0.0:50051", "--http", "0.0.0.0:8080"]
