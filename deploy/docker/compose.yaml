# A broker and a job, with one published port. Build the image first: see Dockerfile.
#
#   docker compose -f deploy/docker/compose.yaml up
#   docker stack deploy -c deploy/docker/compose.yaml debug
#
# PUBLIC_HOST is the name by which your laptop knows the Docker host.
services:
  broker:
    image: ${IMAGE:-raydbg}
    command:
      - raydbg
      - broker
      - start
      - --port=7677
      - --advertise=broker
      - --advertise=${PUBLIC_HOST:-localhost}:${PUBLIC_PORT:-7677}
    ports:
      - "${PUBLIC_PORT:-7677}:7677"
    volumes:
      - raydbg:/home/job/.raydbg

  # It finds the broker's record in the volume, and saves snapshots there. A volume belongs to one machine, so on a
  # Swarm of several, give the job RAYDBG_ADDRESS instead: see docs/containers.md.
  job:
    image: ${IMAGE:-raydbg}
    command: [python, /opt/raydbg/examples/demo.py]
    shm_size: 1gb
    depends_on: [broker]
    volumes:
      - raydbg:/home/job/.raydbg
    deploy:
      restart_policy:
        condition: none

volumes:
  raydbg:
