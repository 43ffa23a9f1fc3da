x-service: &service
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    # Inside its container the service listens on every address, so it is told what to expect.
    MATCHPRIOR_ALLOWED_HOSTS: localhost

services:
  matchprior:
    <<: *service
    build: {context: ., target: cpu}
    ports: ["127.0.0.1:8000:8000"]

  matchprior-gpu:
    <<: *service
    profiles: [gpu]
    build: {context: ., target: gpu}
    ports: ["127.0.0.1:8001:8000"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
