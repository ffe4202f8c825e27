# From the repository's root:  docker build -f cluster/Dockerfile -t faceparse .
FROM rayproject/ray:2.61.0-py311-cpu

WORKDIR /home/ray/faceparse
COPY --chown=ray pyproject.toml constraints.txt README.md LICENSE ./
COPY --chown=ray configs configs
COPY --chown=ray faceparse faceparse
RUN pip install --no-cache-dir -c constraints.txt ".[cluster]"
COPY --chown=ray jobs/index.py jobs/index.py
