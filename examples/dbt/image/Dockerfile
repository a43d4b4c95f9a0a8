# One image for all dbt projects: dbt.sh clones the project when the container starts.

# Any image with Git 2.31 or later, and python3 with its venv module.
ARG BASE=python:3.11-bookworm

FROM $BASE AS install
# With PIP_NO_INDEX=1, packages come only from a wheels/ folder in the build context.
ARG PIP_NO_INDEX=0
COPY . /context
RUN python3 -m venv /opt/dbt \
 && /opt/dbt/bin/pip install --no-cache-dir --find-links /context/wheels -r /context/requirements.txt

FROM $BASE
COPY --from=install /opt/dbt /opt/dbt
COPY dbt.sh datatask_dbt.py /opt/dbt/bin/
# Where repositories live, such as https://github.com/my-team. A manifest's env can override it.
ARG GIT_BASE_URL
ENV GIT_BASE_URL=$GIT_BASE_URL \
    PATH=/opt/dbt/bin:/usr/local/bin:/usr/bin:/bin \
    DBT_SEND_ANONYMOUS_USAGE_STATS=false \
    PYTHONUNBUFFERED=1
# `dbt run` cancels its queries on SIGINT.
STOPSIGNAL SIGINT
ENTRYPOINT ["dbt.sh"]
