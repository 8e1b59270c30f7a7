# Checks a pull request, and puts what it would do to the data in the job's summary. It publishes nothing.
# It takes the variables of publish.yml, and for a private hub server the secret ESKER_READ_TOKEN.
name: review

on:
  pull_request:

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    env:
      ESKER_HUB_URL: ${{ vars.ESKER_HUB_URL }}
      ESKER_TOKEN: ${{ secrets.ESKER_READ_TOKEN }}
    steps:
      # This is the pull request merged into its base branch, so HEAD^ is that branch.
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "esker[s3] @ git+${ESKER_GIT_URL:?set the variable ESKER_GIT_URL}"
        env:
          ESKER_GIT_URL: ${{ vars.ESKER_GIT_URL }}
      - run: invoke validate test
      - name: Review the data
        if: ${{ !cancelled() }}
        run: invoke review --against HEAD^ --format markdown >> "$GITHUB_STEP_SUMMARY"
