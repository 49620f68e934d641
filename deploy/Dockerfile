# From the repository's root: docker build -f deploy/Dockerfile -t tidemill:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY workers workers
RUN python -m venv /opt/tidemill \
    && /opt/tidemill/bin/pip install --no-cache-dir --constraint constraints.txt ".[all]"

FROM python:3.11-slim
COPY --from=build /opt/tidemill /opt/tidemill
ENV PATH=/opt/tidemill/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin tidemill
# MODULE:APP is looked for here first.
WORKDIR /app
USER 10001
ENTRYPOINT ["tidemill"]
CMD ["worker", "tidemill.demo:app"]
