x-container: &container
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  # Inside its container the service listens on every address, so it is told what to expect.
  MATCHPRIOR_ALLOWED_HOSTS: localhost
  MATCHPRIOR_API_KEYS: ${MATCHPRIOR_API_KEYS:-}

x-service: &service
  <<: *container
  environment: *environment
  # Safe only while every port below is published on 127.0.0.1. Keys still apply if they are set.
  command: [matchprior, serve, --host, 0.0.0.0, --port, "8000", --without-key]

x-dask: &dask
  <<: *container
  profiles: [cluster]
  build: {context: ., target: cluster}
  healthcheck: {disable: true}
  networks: [dask]

services:
  matchprior:
    <<: *service
    build: {context: ., target: cpu}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["jobs:/var/lib/matchprior"]

  matchprior-gpu:
    <<: *service
    profiles: [gpu]
    build: {context: ., target: gpu}
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["gpu-jobs:/var/lib/matchprior"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  matchprior-cluster:
    <<: *service
    profiles: [cluster]
    build: {context: ., target: cluster}
    environment:
      <<: *environment
      MATCHPRIOR_DASK_SCHEDULER: tcp://scheduler:8786
    ports: ["127.0.0.1:8002:8000"]
    volumes: ["cluster-jobs:/var/lib/matchprior"]
    networks: [cluster-front, dask]
    depends_on: [scheduler, worker]

  # Whoever reaches the scheduler can run code on the workers, so its port is never published.
  scheduler:
    <<: *dask
    command: [dask, scheduler, --no-dashboard]

  worker:
    <<: *dask
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --no-dashboard]
    deploy: {replicas: 2}

networks:
  cluster-front:
  dask: {internal: true}

volumes:
  jobs:
  gpu-jobs:
  cluster-jobs:
