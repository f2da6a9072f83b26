# A tag such as v0.2.0 makes a release with binaries and the chart, and pushes both images.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The tag names the version of the crates and of the chart
        run: |
          grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep --line-regexp --fixed-strings "appVersion: ${GITHUB_REF_NAME#v}" deploy/helm/skillgate/Chart.yaml

  binaries:
    needs: version
    strategy:
      matrix:
        include:
          # Built on Debian 12, so they run on glibc 2.36 and later.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { target: aarch64-apple-darwin, runner: macos-15, container: "" }
          - { target: x86_64-apple-darwin, runner: macos-15-intel, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    env:
      NAME: skillgate-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --package skillgate
      - name: Try it, and pack it
        run: |
          target/release/skillgate check 'git status'
          cp target/release/skillgate .
          tar -czf "$NAME.tar.gz" skillgate LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz
          if-no-files-found: error

  images:
    needs: version
    strategy:
      matrix:
        include:
          - { architecture: amd64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build, try and push each
        run: |
          for pair in minimal:skillgate agents:skillgate-agents; do
            image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/${pair#*:}:${GITHUB_REF_NAME#v}-$ARCHITECTURE"
            docker build --file deploy/Dockerfile --target "${pair%:*}" --tag "$image" .
            docker run --rm "$image" --version
            docker push "$image"
          done

  publish:
    needs: [binaries, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Give each image one tag for both architectures
        run: |
          for name in skillgate skillgate-agents; do
            image="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/$name:${GITHUB_REF_NAME#v}"
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm package deploy/helm/skillgate --destination dist
          (cd dist && sha256sum -- *.tar.gz *.tgz > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps."
