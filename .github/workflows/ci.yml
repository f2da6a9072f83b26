name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    # The sandbox needs Linux 6.12 or later, in both jobs.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      # Some tests mount a small disk in a namespace of their own.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  image:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Make a token
        run: |
          token=$(openssl rand -hex 32)
          echo "::add-mask::$token"
          echo "SKILLGATE_TOKEN=$token" >> "$GITHUB_ENV"
      - name: Smoke test on compose
        run: |
          docker compose up --build --wait --scale policy=3
          e2e/smoke.sh http://127.0.0.1:4170
      - name: The same with the image for agents, and a command in its sandbox
        env:
          SKILLGATE_TARGET: agents
          SKILLGATE_ENABLE_SESSION_SHELL: "true"
        run: |
          docker compose up --build --wait
          e2e/smoke.sh http://127.0.0.1:4170
          post() { curl -sS --fail-with-body -H "Authorization: Bearer $SKILLGATE_TOKEN" "http://127.0.0.1:4170$1" "${@:2}"; }
          client=$(post /session -d '{"sessionId":"confined"}' | jq -er .clientId)
          post /session/confined/shell -H "X-Qwen-Client-Id: $client" \
            -d '{"command":"qwen --version && touch written && ! cat /proc/1/environ && ! cat /etc/skillgate/skillgate.yaml"}' |
            jq -e 'debug | .exitCode == 0 and (.output | contains("Permission denied"))'
      - if: failure()
        run: docker compose logs
