# From the repository's root:  docker build -f cluster/Dockerfile -t faceparse .
FROM rayproject/ray:2.61.0-py311-cpu

# Keeps decoded frames in huge pages, as a local run does.
ENV GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456

WORKDIR /home/ray/faceparse
COPY --chown=ray pyproject.toml constraints.txt README.md LICENSE ./
COPY --chown=ray configs configs
COPY --chown=ray faceparse faceparse
RUN pip install --no-cache-dir -c constraints.txt ".[cluster]"
COPY --chown=ray jobs/index.py jobs/index.py
