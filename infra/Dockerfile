# Build from the repository's root: docker build -f infra/Dockerfile -t ringfence .
FROM python:3.14-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home ringfence && install -d -o ringfence /data /reference

# MLServer with a small classifier, to stand in for your own model server.
FROM base AS example-model
COPY requirements/model-servers.txt /tmp/
# MLServer runs on this Python, though its metadata stops at 3.12.
RUN pip install --no-deps --ignore-requires-python --requirement /tmp/model-servers.txt
COPY infra/example/make_model.py /tmp/
RUN python /tmp/make_model.py /models /reference/digits.npy
USER 10001
WORKDIR /tmp
CMD ["mlserver", "start", "/models"]

FROM base AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base AS ringfence
COPY requirements/runtime.txt /tmp/
RUN pip install --requirement /tmp/runtime.txt
COPY --from=wheel /wheel /tmp/wheel
RUN pip install --no-deps /tmp/wheel/*.whl
ENV RINGFENCE_DATA_DIR=/data
USER 10001
WORKDIR /data
EXPOSE 8000 8001
ENTRYPOINT ["ringfence"]
CMD ["--help"]
