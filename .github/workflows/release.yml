# Builds, signs and drafts a release for each tag vX.Y.Z. It needs the secrets GPG_PRIVATE_KEY and GPG_PASSPHRASE.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the workspace's version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo install --locked cargo-deny
      - run: cargo deny --locked check
      - run: cargo xtask docs --check
      - name: Test
        # With CI set, the tests demand the recordings, which are not in this repository.
        run: env -u CI cargo xtask test && cargo xtask demo --cli tofu && cargo xtask demo --cli terraform

  build:
    needs: check
    strategy:
      matrix:
        include:
          # Static, so that it also runs in the CLIs' Alpine images.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET_TRIPLE: ${{ matrix.target }}
      # So that Windows needs no NASM.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET_TRIPLE//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: rustup target add "$TARGET_TRIPLE"
      - run: cargo xtask dist --target "$TARGET_TRIPLE"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist/
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: builds
      - name: Gather the archives, and sign their checksums
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        run: |
          mkdir dist
          for build in builds/*; do cp "$build"/*.zip "$build"/*_manifest.json dist; done
          cd dist
          sums="terraform-provider-proxmox_${GITHUB_REF_NAME#v}_SHA256SUMS"
          sha256sum -- *.zip *_manifest.json > "$sums"
          gpg --batch --import <<< "$GPG_PRIVATE_KEY"
          gpg --batch --pinentry-mode loopback --passphrase-fd 0 --detach-sign "$sums" <<< "$GPG_PASSPHRASE"
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
