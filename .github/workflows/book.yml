name: book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      without_cifar10:
        description: Publish even if CIFAR-10's images do not arrive
        type: boolean
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

env:
  HF_HOME: ${{ github.workspace }}/.downloads/models

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ github.event_name == 'schedule' && '3.x' || '3.11' }}
          check-latest: ${{ github.event_name == 'schedule' }}
      - uses: actions/cache@v6
        with:
          path: .downloads/models
          key: models-${{ runner.os }}-${{ hashFiles('tools/site/hub.py') }}
          restore-keys: models-${{ runner.os }}-
      - run: python -m tools.install
      - name: Activate .venv
        run: echo "$GITHUB_WORKSPACE/.venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}" >> "$GITHUB_PATH"
      - if: runner.os == 'Linux'
        run: make lint
      - run: pytest -n auto --dist loadfile

  site:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
      pages: read
    env:
      GAUGELIB_DATA: ${{ github.workspace }}/.downloads/data
      PUBLISH: ${{ github.ref == 'refs/heads/main' && github.event_name != 'schedule' }}
    outputs:
      publish: ${{ steps.upload.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # npm fetches the page's Python, its editor and reveal.js.
      - uses: actions/setup-node@v7
        with:
          node-version: lts/*
      - uses: actions/cache@v6
        with:
          path: |
            .downloads/models
            .downloads/packages
          key: site-${{ hashFiles('tools/**') }}
          restore-keys: site-
      - run: python -m tools.install
      - name: Activate .venv
        run: echo "$GITHUB_WORKSPACE/.venv/bin" >> "$GITHUB_PATH"

      # Restores the latest cache, whole or partial. Each is named for its contents.
      - id: cached
        uses: actions/cache/restore@v6
        with:
          path: .downloads/data
          key: cifar10
          restore-keys: cifar10-
      - id: cifar10
        name: Download CIFAR-10, for 15 minutes at most
        run: |
          if timeout --signal=INT --kill-after=30 15m gaugelib download cifar10; then
            echo "whole=true" >> "$GITHUB_OUTPUT"
          else
            note="The next run resumes the download."
            echo "::warning title=CIFAR-10 did not arrive::$note"
            echo "$note" >> "$GITHUB_STEP_SUMMARY"
          fi
      - if: >-
          hashFiles('.downloads/data/**') != '' &&
          steps.cached.outputs.cache-matched-key != format('cifar10-{0}', hashFiles('.downloads/data/**'))
        uses: actions/cache/save@v6
        with:
          path: .downloads/data
          key: cifar10-${{ hashFiles('.downloads/data/**') }}
      - if: steps.cifar10.outputs.whole == 'true'
        run: pytest -m cifar10
      - if: steps.cifar10.outputs.whole != 'true' && env.PUBLISH == 'true' && !inputs.without_cifar10
        name: Refuse to publish without CIFAR-10's images
        run: |
          echo "::error title=Not published::CIFAR-10 did not arrive. Run this again to resume the download, or start it from the Actions tab and choose to publish without the images."
          exit 1

      - id: pages
        if: env.PUBLISH == 'true'
        uses: actions/configure-pages@v6
      - name: Build the pages, their Python, the notebooks and the slides
        run: make book
        env:
          BOOK_URL: ${{ steps.pages.outputs.base_url }}
      - run: playwright install --with-deps chromium
      - run: pytest tests/browser -n auto
      - id: upload
        if: env.PUBLISH == 'true'
        uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  publish:
    needs: [test, site]
    if: needs.site.outputs.publish == 'true'
    runs-on: ubuntu-latest
    concurrency: publish
    permissions:
      contents: write
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: github-pages
      - name: Push the notebooks to the branch that Colab opens
        run: |
          mkdir site && tar -xf artifact.tar -C site
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          pipx run ghp-import --branch notebooks --no-history --force --push site/notebooks
