# A site's broker and its gateway. The settings stay where docs/deployment.md puts them on the host.
name: liftwatch

x-unattended: &unattended
  restart: unless-stopped
  read_only: true
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Unlike the default, it rotates.

services:
  broker:
    <<: *unattended
    image: eclipse-mosquitto:2.0
    command: ["mosquitto", "-c", "/etc/mosquitto/mosquitto.conf"]
    ports: ["8883:8883"]
    volumes:
      - /etc/mosquitto:/etc/mosquitto:ro
      - /var/lib/mosquitto:/var/lib/mosquitto

  gateway:
    <<: *unattended
    build:
      context: ../..
      dockerfile: deploy/site/Dockerfile
    # Sharing the broker's network lets the gateway use its loopback listener.
    network_mode: service:broker
    depends_on:
      broker:
        condition: service_started
        restart: true
    cap_drop: [ALL]
    mem_limit: 1g
    tmpfs: [/tmp]
    volumes:
      - /etc/liftwatch:/etc/liftwatch:ro
      - state:/var/lib/liftwatch

volumes:
  state:
