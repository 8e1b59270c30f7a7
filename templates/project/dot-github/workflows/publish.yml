# Publishes what a merge changed, and on the schedule whatever is due.
# Under Settings → Secrets and variables → Actions, set:
#   the variable ESKER_GIT_URL  where to install Esker from, such as https://github.com/YOUR-ORG/esker@COMMIT
#   the variable ESKER_HUB_URL  a bucket or a hub server, since a folder on the runner is gone after the job
#   the secret ESKER_TOKEN      for a hub server; for a bucket, add its credentials under env instead
name: publish

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read

# One job at a time, so that an older commit never publishes after a newer one.
concurrency: publish

jobs:
  push:
    runs-on: ubuntu-latest
    env:
      ESKER_HUB_URL: ${{ vars.ESKER_HUB_URL }}
      ESKER_TOKEN: ${{ secrets.ESKER_TOKEN }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - name: Require a hub that outlives this job
        run: |
          hub=${ESKER_HUB_URL:-$(sed -n 's/ #.*//; s/^hub://p' esker.yaml)}
          if [[ "$hub" != *://* || "$hub" == *file://* ]]; then
            echo "::error::Set the variable ESKER_HUB_URL, or hub in esker.yaml, to a bucket or a hub server."
            exit 1
          fi
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "esker[s3] @ git+${ESKER_GIT_URL:?set the variable ESKER_GIT_URL}"
        env:
          ESKER_GIT_URL: ${{ vars.ESKER_GIT_URL }}
      - name: Publish what the merge changed
        if: github.event_name == 'push'
        # A first push, or a forced one, has no earlier commit to compare with.
        run: |
          if git cat-file -e "$BEFORE^{commit}" 2>/dev/null; then
            invoke push --changed "$BEFORE" --with-downstream
          else
            invoke push --all
          fi
        env:
          BEFORE: ${{ github.event.before }}
      - name: Publish what is due
        if: github.event_name == 'schedule'
        run: invoke tick --push
      - name: Publish everything
        if: github.event_name == 'workflow_dispatch'
        run: invoke push --all
