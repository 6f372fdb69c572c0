ARG BASE=python:3.15-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
# CleverCSV is compiled from source where it has no wheel.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /source/
RUN python3 -m venv /opt/gaplens && /opt/gaplens/bin/pip install -r /source/requirements.txt
COPY . /source
RUN /opt/gaplens/bin/pip install --no-deps /source \
    && /opt/gaplens/bin/pip check \
    && /opt/gaplens/bin/pip uninstall -y pip setuptools \
    && packages=$(/opt/gaplens/bin/python -c "import site; print(site.getsitepackages()[0])") \
    && find "$packages"/scipy "$packages"/pandas "$packages"/sklearn "$packages"/statsmodels \
        "$packages"/matplotlib "$packages"/pyarrow "$packages"/numba \
        -type d -name tests -prune -exec rm -r {} + \
    && rm -rf /opt/gaplens/share "$packages"/pydeck/nbextension "$packages"/pyarrow/include \
    && NUMBA_CACHE_DIR=/opt/gaplens/kernels \
        /opt/gaplens/bin/python -P -m gaplens.server.precompile \
    && chmod -R a+rX /opt/gaplens/kernels

FROM ${BASE}
# Figures for papers draw column names with the system's fonts.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-cjk && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/gaplens /opt/gaplens
ENV PATH=/opt/gaplens/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    STREAMLIT_SERVER_HEADLESS=true
WORKDIR /srv
USER 10001:10001
EXPOSE 8501
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["python", "-c", \
    "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', 8501); p = os.environ.get('STREAMLIT_SERVER_BASE_URL_PATH', '').strip('/'); c.request('GET', os.path.join('/', p, '_stcore/health')); raise SystemExit(c.getresponse().status != 200)"]
# Numba reads its cache only from a directory that it can write to, and the file system may be read-only.
ENTRYPOINT ["sh", "-c", "cp -r /opt/gaplens/kernels /tmp/ && exec gaplens \"$@\"", "gaplens"]
CMD ["--host", "0.0.0.0"]
