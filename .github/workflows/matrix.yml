# Proposes what is new on the two indexes as a pull request. docs/development/matrix-data.md says what to look for in it.
name: Refresh the matrix

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: matrix

jobs:
  propose:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      BRANCH: refresh-matrix
      TITLE: Refresh the matrix
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.x"
      - run: |
          python tools/dev.py setup
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"

      - name: Read the indexes
        env:
          TORCHREADY_MIRROR: ${{ vars.TORCHREADY_MIRROR }}
        run: torchready matrix update --into shared-matrix > "$RUNNER_TEMP/report.txt"

      # A pull request made with the workflow's own token starts no other workflow, so the checks run here.
      - name: Check the result
        id: check
        continue-on-error: true
        run: |
          python tools/matrix_lint.py >> "$RUNNER_TEMP/report.txt"
          python -m pytest -q tests/matrix/test_schemas.py
          TORCHREADY_TEST_UPDATE_SNAPSHOTS=1 python -m pytest -q tests/test_snapshots.py

      - name: Propose it
        env:
          GH_TOKEN: ${{ github.token }}
          CHECKS: ${{ steps.check.outcome }}
        run: |
          if git diff --quiet shared-matrix; then exit 0; fi
          body="$RUNNER_TEMP/body.md"
          { sed 's/^/- /' "$RUNNER_TEMP/report.txt"; echo "- Schemas and lints: $CHECKS"; } > "$body"
          git switch -c "$BRANCH"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit -m "$TITLE" -m "$(cat "$body")" -- shared-matrix tests/snapshots
          gh auth setup-git
          git push --force origin "$BRANCH"
          if [ -n "$(gh pr list --head "$BRANCH" --state open --json number --jq '.[].number')" ]; then
            gh pr edit "$BRANCH" --body-file "$body"
          else
            gh pr create --head "$BRANCH" --title "$TITLE" --body-file "$body"
          fi

      - name: Fail if the checks did
        if: steps.check.outcome == 'failure'
        run: exit 1
