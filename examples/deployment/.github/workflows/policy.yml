name: policy
on: [push, pull_request]
permissions:
  contents: read
jobs:
  policy:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        environment: [base, staging, production]
    env:
      POLICY: policy/${{ matrix.environment }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set the repository variable KRAAL_URL to the wheel or git URL that your agent installs.
      - env:
          KRAAL_URL: ${{ vars.KRAAL_URL }}
        run: pip install "kraal[opa] @ $KRAAL_URL"
      - run: kraal policy check "$POLICY" --tools tools.py
      - run: kraal policy test "$POLICY" --junit policy-tests.xml
      - if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git worktree add "$RUNNER_TEMP/base" "$BASE"
          kraal policy diff "$RUNNER_TEMP/base/$POLICY" "$POLICY" --tools tools.py
      - run: kraal policy build "$POLICY" -o bundle.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: policy-${{ matrix.environment }}
          path: bundle.tar.gz
