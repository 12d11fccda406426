# From the project's root: docker build -f infra/Dockerfile --target cpu -t fusion-platform .
FROM python:3.14-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends git libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 fusion \
    && install -d -o fusion /workspace
ENV PIP_NO_CACHE_DIR=1 DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false \
    NUMBA_CACHE_DIR=/home/fusion/.cache/numba
WORKDIR /source
COPY constraints.txt .
# The usual torch wheel carries CUDA. An index of CPU builds makes the image gigabytes smaller.
ARG TORCH_INDEX
RUN pip install --constraint constraints.txt ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch
COPY . .
RUN pip install --constraint constraints.txt '.[all]'

FROM base AS gpu
# The two faiss packages write the same files, so one must go before the other comes.
RUN pip install 'pip>=25.1' && pip uninstall --yes faiss-cpu && pip install --group gpu
USER fusion
WORKDIR /workspace
CMD ["fusion", "run"]

FROM base AS cpu
USER fusion
WORKDIR /workspace
CMD ["fusion", "run"]
