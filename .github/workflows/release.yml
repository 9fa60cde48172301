# A tag such as v0.1.0 becomes a GitHub release, with a binary and a wheel for each platform.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-latest, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --out wheels
      - name: Try the wheel, and pack its binary
        shell: bash
        env:
          TARGET: ${{ matrix.target }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          bin=$RUNNER_TEMP/venv/bin
          "$bin/pip" install --no-index wheels/*.whl
          test "$("$bin/doorward" --version)" = "doorward ${GITHUB_REF_NAME#v}"
          (cd "$RUNNER_TEMP" && "$bin/doorward" demo --listen 127.0.0.1:0 --linger 0s)
          mkdir dist
          cp wheels/*.whl dist
          tar -czf "dist/doorward-$TARGET.tar.gz" LICENSE -C "$bin" doorward
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with: {path: dist, merge-multiple: true}
      - name: Add the Python SDK, and publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          python3 -m pip wheel --wheel-dir dist sdk/python
          cd dist
          sha256sum -- * >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
