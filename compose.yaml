services:
  gaplens:
    build: .
    # This machine only, unless GAPLENS_PUBLISH names another address.
    ports:
      - "${GAPLENS_PUBLISH:-127.0.0.1:8501}:8501"
    env_file:
      - path: gaplens.env
        required: false
    # Large tables are shared with the workers through /dev/shm.
    shm_size: 8g
    read_only: true
    tmpfs:
      - /tmp:size=4g,mode=1777
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
