# One machine: `datatask serve` on SQLite, with its steps on that machine's Docker.
services:
  datatask:
    image: datatask
    restart: unless-stopped
    # It speaks plain HTTP, so only a proxy on this machine should reach it.
    ports: ["127.0.0.1:8080:8080"]
    environment:
      DATATASK_CONFIG: /etc/datatask.yaml
    # Whoever can use the socket controls the machine.
    group_add: ["${DOCKER_GID:?set it to the group of /var/run/docker.sock}"]
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ./datatask.yaml:/etc/datatask.yaml:ro
      - ${WORKSPACE:?set it to the folder of your tasks and pipelines}:/workspace:ro
      - state:/var/lib/datatask
    read_only: true
    tmpfs: [/tmp, "/home/datatask:uid=10001"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  state:
