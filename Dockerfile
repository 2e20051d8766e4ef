FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/slarconsole \
    && /opt/slarconsole/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.15-slim
RUN useradd --system --uid 10001 slar && install --directory --owner slar --mode 700 /data
COPY --from=build /opt/slarconsole /opt/slarconsole
ENV PATH=/opt/slarconsole/bin:$PATH SLAR_DATA_DIR=/data PYTHONUNBUFFERED=1
USER slar
VOLUME /data
WORKDIR /data
EXPOSE 8000
CMD ["slarconsole", "serve", "--host", "0.0.0.0"]
