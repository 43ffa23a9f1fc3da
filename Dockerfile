FROM python:3.14-slim AS source
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY solvers solvers
RUN python -m venv /opt/matchprior

FROM source AS cpu-packages
RUN /opt/matchprior/bin/pip install --constraint constraints.txt .

FROM source AS cluster-packages
RUN /opt/matchprior/bin/pip install --constraint constraints.txt ".[cluster]"

# JAX's CUDA wheels carry the CUDA libraries. The host supplies only the driver.
FROM source AS gpu-packages
RUN /opt/matchprior/bin/pip install --constraint constraints.txt ".[cuda]"

FROM python:3.14-slim AS runtime
RUN useradd --uid 10001 --create-home --no-log-init matchprior \
    && install --directory --owner matchprior --mode 700 /var/lib/matchprior
ENV PATH=/opt/matchprior/bin:$PATH PYTHONUNBUFFERED=1 MATCHPRIOR_STATE_DIR=/var/lib/matchprior
USER 10001
WORKDIR /home/matchprior
VOLUME /var/lib/matchprior
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
# It does not start without MATCHPRIOR_API_KEYS.
CMD ["matchprior", "serve", "--host", "0.0.0.0", "--port", "8000"]

FROM runtime AS cluster
COPY --from=cluster-packages /opt/matchprior /opt/matchprior

FROM runtime AS gpu
COPY --from=gpu-packages /opt/matchprior /opt/matchprior
ENV MATCHPRIOR_DEVICE=gpu NVIDIA_DRIVER_CAPABILITIES=compute,utility

# Last, so that it is the default target.
FROM runtime AS cpu
COPY --from=cpu-packages /opt/matchprior /opt/matchprior
