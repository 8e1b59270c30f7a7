# Under Settings → Secrets and variables → Actions, set:
#   the variable ESKER_GIT_URL  where to install Esker from, such as https://github.com/YOUR-ORG/esker@COMMIT
#   the variable ESKER_HUB_URL  a bucket or a hub server, since a folder on the runner is gone after the job
#   the secret ESKER_TOKEN      for a hub server; for a bucket, add its credentials under env instead
name: publish

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: publish

jobs:
  push:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "esker[s3] @ git+${ESKER_GIT_URL:?set the variable ESKER_GIT_URL}"
        env:
          ESKER_GIT_URL: ${{ vars.ESKER_GIT_URL }}
      - run: invoke push --all
        env:
          ESKER_HUB_URL: ${{ vars.ESKER_HUB_URL }}
          ESKER_TOKEN: ${{ secrets.ESKER_TOKEN }}
