ARG PYTHON_IMAGE=python:3.13-slim
FROM ${PYTHON_IMAGE}
COPY . /kraal
RUN pip install --no-cache-dir '/kraal[postgres]' langgraph-checkpoint-postgres
RUN useradd --create-home agent
USER agent
