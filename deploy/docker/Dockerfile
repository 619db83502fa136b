# From the root of a clone:  docker build -f deploy/docker/Dockerfile -t raydbg .
FROM python:3.11-slim

# KubeRay's health probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY . /opt/raydbg
RUN pip install --no-cache-dir '/opt/raydbg[ray]'

# A volume that is mounted on ~/.raydbg takes its owner and mode from this folder.
RUN useradd --create-home --uid 1000 job && install -d -o job -g job -m 700 /home/job/.raydbg
USER 1000
WORKDIR /home/job
ENV PYTHONBREAKPOINT=raydbg.set_trace PYTHONUNBUFFERED=1
CMD ["raydbg", "broker", "start", "--port", "7677"]
